//! Starting a service where it should run and is not offered.

use tnsgate_routing::order::Verb::Stop;

use crate::rig::{DG, GG, Rig, file, order};

const PAIR: &str = "preferred = 'a'\navailable = 'b'\nstart_hook = ['start', 'now']";

fn unoffered(databases: &str, service: &str) -> Rig {
    Rig::of(&file(databases, service), |node| node.report.services = Some([].into()))
}

fn hooked(rig: &Rig) -> Vec<&str> {
    rig.hooks.iter().map(|hook| hook.instance.as_str()).collect()
}

#[test]
fn a_hook_runs_once_where_the_service_is_due_and_clients_wait() {
    let mut rig = unoffered(GG, PAIR);
    rig.wait(10).reload(&file(GG, PAIR)).wait(10).serves("").offer("a", &["app"]).serves("a1");
    assert_eq!(hooked(&rig), ["a1"]);
    rig.down("a").serves("").offer("b", &["app"]).serves("b1");
    assert_eq!(hooked(&rig), ["a1", "b1"]);
}

#[test]
fn a_hook_that_fails_or_has_no_effect_gives_the_slot_away() {
    let mut rig = unoffered(GG, PAIR);
    rig.estate.hook_failed(&rig.hooks[0], "exit status 1", rig.now);
    rig.wait(1).has_said("ALARM: app did not start on a/a1: exit status 1");
    assert_eq!(hooked(&rig), ["a1", "b1"]);
    rig.wait(61).has_said("did not start on b/b1");
    assert_eq!(hooked(&rig), ["a1", "b1", "a1"]);
}

#[test]
fn a_failure_after_the_service_has_appeared_is_no_alarm() {
    let mut rig = unoffered(GG, PAIR);
    rig.offer("a", &["app"]);
    rig.estate.hook_failed(&rig.hooks[0], "timed out", rig.now);
    assert!(rig.estate.overview(rig.now).alarms.is_empty());
}

#[test]
fn no_hook_runs_against_a_stop_or_for_a_fallback_that_is_not_needed() {
    let mut rig =
        Rig::new(DG, "role = 'physical_standby'\nfailover_primary = true\nstart_hook = 'start'");
    rig.order(order(Stop, "s")).offer("p s", &[]);
    assert!(rig.hooks.is_empty());
    assert_eq!(hooked(rig.down("t")), ["p1", "p2"]);
}
