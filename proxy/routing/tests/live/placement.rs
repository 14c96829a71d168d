//! Stand-ins, instance lists, lag, offers, and probes that fail.

use tnsgate_routing::NoRoute;
use tnsgate_routing::config::Role::{PhysicalStandby, Primary, TrueCache};
use tnsgate_routing::order::Verb::{Disable, Start, Stop};

use crate::rig::{DG, GG, RAC, Rig, file, of_all, order, relocation};

const PAIR: &str = "preferred = 'a'\navailable = 'b'";
const READER: &str = "role = 'physical_standby'\nlag = 15";

#[test]
fn an_idle_preferred_database_comes_first_and_then_the_nearest() {
    let mut rig = Rig::new(GG, "preferred = 'b'\navailable = ['a', 'c']");
    rig.down("b").serves("c1").up("b").restart().serves("c1").down("c").serves("b1");
}

#[test]
fn only_the_last_rac_instance_moves_a_service() {
    Rig::new(DG, "preferred = 'p'\navailable = 's'")
        .down("p1")
        .serves("p2")
        .down("p2")
        .serves("s1");
}

#[test]
fn instance_lists_keep_their_cardinality_without_failback() {
    let mut rig = Rig::new(RAC, "instances.r = { preferred = 'r1', available = 'r2' }");
    rig.serves("r1").down("r1").serves("r2").up("r1").restart().serves("r2");
    rig.refuses(relocation("r/r2", "/r3"), "neither preferred nor available");
    rig.order(relocation("r/r2", "/r1")).serves("r1").order(order(Stop, "/r1")).serves("");
    rig.order(order(Start, "/r2")).serves("r2").down("r2").serves("");
}

#[test]
fn a_stopped_database_is_the_last_resort_while_the_failure_lasts() {
    let mut rig = Rig::new(&GG.replace("goldengate = true,", ""), PAIR);
    rig.order(order(Stop, "b")).down("a").serves("b1").up("a").serves("a1");
    rig.order(order(Disable, "b")).down("a").serves("");
    Rig::new(&GG.replace("goldengate = true,", ""), PAIR)
        .order(of_all(Stop, "b"))
        .down("a")
        .serves("");
    Rig::new(&GG.replace("goldengate = true,", ""), "")
        .order(order(Stop, "b"))
        .down("a")
        .serves("c1");
}

#[test]
fn a_preferred_database_in_another_role_undoes_no_stop() {
    Rig::new(DG, "role = 'primary'\npreferred = ['p', 's']").order(order(Stop, "p")).serves("");
    let mut rig = Rig::new(DG, "role = 'physical_standby'\npreferred = ['p', 's', 't']");
    rig.order(order(Stop, "s")).serves("t1").down("t").serves("s1");
}

#[test]
fn the_primary_reads_after_a_stop_unless_it_is_only_available() {
    let reader = "role = 'physical_standby'\nfailover_primary = true\npreferred = 's'";
    Rig::new(DG, reader).order(order(Stop, "s")).serves("p1 p2");
    let listed = format!("{reader}\navailable = 'p'");
    Rig::new(DG, &listed).order(order(Stop, "s")).serves("");
    Rig::new(DG, &listed).down("s").serves("p1 p2").up("s").serves("s1");
}

#[test]
fn a_true_cache_service_falls_back_only_on_a_listed_primary() {
    for (preferred, left) in [("'s'", ""), ("['s', 'p']", "p1 p2")] {
        let options =
            format!("role = 'true_cache'\nfailover_primary = true\npreferred = {preferred}");
        Rig::new(DG, &options).role("s", TrueCache).serves("s1").down("s").serves(left);
    }
}

#[test]
fn clients_wait_for_a_failed_instance_even_if_another_is_stopped() {
    let mut rig = Rig::new(DG, "role = 'primary'");
    rig.order(order(Stop, "p/p1")).down("p2");
    assert_eq!(rig.connect("(SERVICE_NAME=app)").err(), Some(NoRoute::Unplaced));
    rig.order(order(Stop, "p/p2"));
    assert_eq!(rig.connect("(SERVICE_NAME=app)").err(), Some(NoRoute::Stopped));
}

#[test]
fn lag_must_stay_within_the_limit_across_restarts_too() {
    let mut rig = Rig::new(DG, READER);
    rig.lag("s", 16).lag("s", 1).wait(4).lag("s", 16).lag("s", 1).wait(4).serves("t1");
    rig.restart().wait(4).serves("t1").wait(2).serves("s1 t1").has_cut(&[]);
}

#[test]
fn a_time_without_probes_is_no_recovery() {
    let mut rig = Rig::new(DG, READER);
    rig.lag("s", 16).now += crate::rig::seconds(60);
    rig.lag("s", 1).serves("t1");
}

#[test]
fn unknown_lag_is_too_much_and_only_the_applying_instance_knows() {
    let mut rig = Rig::new(DG, READER);
    rig.edit("p1", |node| node.report.lag = Err("NULL".into()));
    rig.role("p", PhysicalStandby).role("s", Primary).restart().serves("p1 p2 t1");
    rig.change("p2", |node| node.probe_fails = true).serves("t1");
}

#[test]
fn an_instance_that_a_reload_adds_hides_no_unknown_lag() {
    let mut rig = Rig::new(DG, READER);
    rig.reload(&file(&DG.replace("s1 = 's1:1'", "s1 = 's1:1', s2 = 's2:1'"), READER));
    rig.edit("s", |node| node.probe_fails = true).observe("s1");
    rig.estate.settle(rig.now);
    rig.table = rig.table.fed(rig.estate.feed(99).into(), rig.now).unwrap();
    rig.serves("t1");
}

#[test]
fn a_failed_probe_raises_an_alarm_and_moves_nothing() {
    let mut rig = Rig::new(GG, PAIR);
    rig.change("a", |node| node.probe_fails = true).wait(60).serves("a1").has_cut(&[]);
    rig.has_said("ALARM");
    assert_eq!(rig.estate.overview(rig.now).alarms.len(), 1);
}

#[test]
fn a_closed_instance_stays_out_through_a_short_failure_of_its_probe() {
    let mut rig = Rig::new(RAC, "");
    rig.change("r1", |node| node.runs = false).change("r2", |node| node.report.open = false);
    rig.change("r1 r2", |node| node.probe_fails = true)
        .wait(29)
        .serves("r3")
        .wait(2)
        .serves("r1 r2 r3");
}

#[test]
fn a_listener_restart_moves_nothing_for_thirty_seconds() {
    let mut rig = Rig::new(GG, PAIR);
    rig.change("a", |node| node.listens = false).wait(29).serves("").up("a").serves("a1");
    rig.change("a", |node| node.listens = false).wait(31).serves("b1").has_cut(&[]);
}

#[test]
fn a_service_runs_only_where_it_is_offered_under_its_name_there() {
    let mut rig = Rig::new(GG, "network_name = { c = 'App_C' }");
    rig.offer("a c", &["app"]).offer("b", &[]).serves("a1").offer("c", &["app_c"]).serves("a1 c1");
    Rig::new(GG, "port = 7809").offer("a b c", &[]).serves("a1 b1 c1");
}

#[test]
fn a_large_pool_follows_offers_too() {
    let database = |n| format!("d{n} = {{ instances = {{ i{n} = 'h{n}:1' }}, PROBE }}\n");
    let text = file(&String::from_iter((0..40).map(database)), "");
    let mut rig = Rig::of(&text, |node| node.report.services = Some([].into()));
    rig.serves("").offer("d7", &["app"]).change("d9", |node| node.report.services = None);
    rig.serves("i7 i9").down("d7").serves("i9");
    assert!(rig.events.last().unwrap().detail.as_ref().unwrap().contains("not open"));
}

#[test]
fn a_reload_keeps_moves_and_stops_that_the_new_lists_allow() {
    let mut rig = Rig::new(GG, PAIR);
    rig.down("a").up("a").order(order(Stop, "a"));
    rig.reload(&file(GG, "preferred = 'a'\navailable = ['c', 'b']")).serves("b1");
    rig.reload(&file(GG, "")).serves("b1 c1").order(order(Start, "a"));
    rig.reload(&file(GG, PAIR)).serves("a1");
}
