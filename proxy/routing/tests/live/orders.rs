//! The operator's verbs, their refusals, and the cuts that they lead to.

use tnsgate_routing::NoRoute;
use tnsgate_routing::config::StopOption;
use tnsgate_routing::feed::ServiceState;
use tnsgate_routing::order::Order;
use tnsgate_routing::order::Verb::{Disable, Enable, Start, Stop};

use crate::rig::{DG, RAC, Rig, cutting_after, forced, of_all, order, relocation, scope, seconds};

const PAIR: &str = "role = 'physical_standby'\npreferred = 's'\navailable = 't'";
const OTHER: &str = "(SERVICE_NAME=other)";

#[test]
fn a_plain_stop_keeps_sessions_and_survives_a_restart() {
    let mut rig = Rig::new(RAC, "[service.other]");
    let receipt = rig.try_order(&order(Stop, "/R1")).unwrap();
    assert_eq!((receipt.draining, receipt.cuts), (Some(scope("r/r1")), false));
    rig.restart().wait(5).serves("r2 r3").serves_for(OTHER, "r1 r2 r3").has_cut(&[]);
    let decisions = rig.estate.overview(rig.now).decisions;
    assert!(
        matches!(&decisions[..], [one] if one.state == ServiceState::Stopped && one.scope == scope("r/r1"))
    );
    rig.order(order(Stop, ""))
        .order(order(Start, "r/r2"))
        .serves("r2")
        .order(order(Start, ""))
        .serves("r1 r2 r3");
}

#[test]
fn force_cuts_at_once_unless_the_service_opts_out() {
    Rig::new(RAC, "").order(forced(order(Stop, "r/r1"))).has_cut(&["app on r/r1"]);
    let mut rig = Rig::new(RAC, "cuts = false");
    assert!(!rig.try_order(&forced(order(Stop, ""))).unwrap().cuts);
    rig.serves("").has_cut(&[]);
}

#[test]
fn a_drain_timeout_cuts_once_and_only_with_immediate() {
    let mut rig = Rig::new(RAC, "");
    rig.order(Order { drain_timeout: Some(seconds(1)), ..order(Stop, "r/r2") });
    rig.order(cutting_after(10, order(Stop, "r/r1"))).wait(5).restart().wait(4).has_cut(&[]);
    rig.wait(1).has_cut(&["app on r/r1"]).restart().wait(20).has_cut(&[]);
}

#[test]
fn the_commands_options_outrank_the_services() {
    let mut rig = Rig::new(RAC, "drain_timeout = 3\nstop_option = 'immediate'");
    rig.order(order(Stop, "r/r1")).order(cutting_after(6, order(Stop, "r/r2")));
    rig.order(Order { stop_option: Some(StopOption::None), ..order(Stop, "r/r3") });
    rig.wait(3).has_cut(&["app on r/r1"]).wait(9).has_cut(&["app on r/r2"]);
}

#[test]
fn a_start_calls_the_cut_off_only_there() {
    let mut rig = Rig::new(RAC, "");
    rig.order(cutting_after(2, order(Stop, ""))).order(order(Start, "r/r2"));
    rig.wait(3).has_cut(&["app on r/r3", "app on r/r1"]).serves("r2");
}

#[test]
fn a_return_to_the_source_calls_the_cut_off() {
    let leave = || cutting_after(5, relocation("s", "t"));
    Rig::new(DG, PAIR).order(leave()).wait(6).serves("t1").has_cut(&["app on s"]);
    Rig::new(DG, PAIR).order(leave()).order(relocation("t", "s")).wait(6).has_cut(&[]);
    Rig::new(DG, PAIR).order(leave()).down("t").wait(6).serves("s1").has_cut(&[]);
}

#[test]
fn a_relocation_keeps_the_cut_of_an_instance_that_stays_stopped() {
    let mut rig = Rig::new(DG, "preferred = 'p'\navailable = 's'");
    rig.order(relocation("p", "s")).order(cutting_after(2, order(Stop, "p/p1")));
    rig.order(relocation("s", "p")).wait(3).serves("p2").has_cut(&["app on p/p1"]);
}

#[test]
fn a_drain_takes_every_service_and_the_sid_away() {
    let mut rig = Rig::new(RAC, "[service.other]");
    rig.order(order(Stop, "r/r1")).order(cutting_after(2, of_all(Stop, "r/r1")));
    rig.serves_for(OTHER, "r2 r3").refuses(order(Start, "r/r1"), "is drained");
    assert_eq!(rig.connect("(SID=r1)").err(), Some(NoRoute::DrainedSid));
    rig.wait(2).has_cut(&["all on r/r1"]).order(of_all(Start, "r"));
    rig.serves_for(OTHER, "r1 r2 r3").serves("r2 r3");
    rig.order(cutting_after(2, of_all(Stop, "r"))).order(of_all(Start, "r")).wait(3).has_cut(&[]);
}

#[test]
fn a_plain_drain_follows_each_services_own_option_and_says_so() {
    let mut rig = Rig::new(RAC, "drain_timeout = 2\nstop_option = 'immediate'\n[service.other]");
    let said = rig.try_order(&of_all(Stop, "r/r1")).unwrap().said;
    assert!(said.iter().any(|line| line.contains("own stop_option")), "{said:?}");
    rig.order(order(Start, "")).wait(3).has_cut(&["app on r/r1"]);
}

#[test]
fn disable_needs_a_stop_and_enable_starts_again() {
    let mut rig = Rig::new(RAC, "");
    rig.refuses(order(Disable, "r/r1"), "stop it first");
    rig.order(order(Stop, "r/r1")).order(order(Stop, "r/r2")).order(order(Disable, "r/r1"));
    rig.refuses(order(Start, "r/r1"), "enable it first").order(order(Enable, "")).serves("r1 r3");
    rig.order(order(Stop, "")).order(order(Disable, "")).restart();
    assert_eq!(rig.table.services()[0].state, ServiceState::Disabled);
}

#[test]
fn a_start_takes_only_a_vacant_slot() {
    let mut rig = Rig::new(DG, PAIR);
    rig.refuses(order(Start, "t"), "cardinality is met");
    rig.order(order(Stop, "s"))
        .order(order(Start, "t"))
        .serves("t1")
        .order(order(Start, "s"))
        .serves("t1");
}

#[test]
fn relocate_works_out_the_end_that_is_left_unsaid() {
    let mut rig = Rig::new(DG, PAIR);
    rig.order(relocation("", "")).serves("t1").order(relocation("s", "")).serves("s1");
    rig.order(forced(relocation("s", ""))).serves("t1").has_cut(&["app on s"]);
}

#[test]
fn relocate_refuses_what_cannot_be() {
    Rig::new(DG, "")
        .refuses(relocation("p", "s"), "prefers every database")
        .refuses(relocation("p/p1", "/p2"), "every instance")
        .refuses(relocation("p/p1", "s/s1"), "not both at once");
    Rig::new(DG, "preferred = ['s', 't']\navailable = 'p'")
        .refuses(relocation("", "p"), "--old-db");
    Rig::new(DG, PAIR)
        .refuses(relocation("s", "p"), "outside its pool or its lists")
        .refuses(relocation("t", "s"), "not placed on t")
        .refuses(relocation("s", "s"), "already placed")
        .down("t")
        .refuses(relocation("s", "t"), "not open")
        .refuses(relocation("s", ""), "nothing can take");
}

#[test]
fn mistakes_list_near_matches_and_change_nothing() {
    Rig::new(DG, "")
        .reload(&crate::rig::file(&DG.replace("t1 =", "s1 ="), ""))
        .refuses(Order::new(Stop, Some("apps"), scope("")), "did you mean `app`?")
        .refuses(order(Stop, "q"), "use one of: p, s, t")
        .refuses(order(Stop, "p/p22"), "did you mean `p2`?")
        .refuses(order(Stop, "/s1"), "add --database")
        .refuses(of_all(Stop, ""), "name a service")
        .refuses(of_all(Disable, "p"), "name a service")
        .refuses(cutting_after(u64::MAX, order(Stop, "")), "30 days");
}

#[test]
fn a_drain_and_its_end_keep_the_cut_of_a_stop_within_it() {
    let mut rig = Rig::new(RAC, "");
    rig.order(cutting_after(2, order(Stop, "r/r1"))).order(of_all(Stop, "r"));
    rig.order(of_all(Start, "r")).wait(3).has_cut(&["app on r/r1"]);
}

#[test]
fn enable_lifts_no_stop_where_the_service_was_not_disabled() {
    let mut rig = Rig::new(RAC, "");
    rig.order(order(Stop, "")).order(order(Disable, "")).order(order(Enable, "r/r1"));
    rig.order(order(Stop, "r/r1")).order(order(Enable, "")).serves("r2 r3");
}
