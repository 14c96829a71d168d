//! FAN events that database nodes forward.

use tnsgate_routing::order::Verb::Start;

use crate::rig::{GG, RAC, Rig, order, seconds};

const OTHER: &str = "(SERVICE_NAME=other)";

fn member(rest: &str) -> String {
    format!("SERVICEMEMBER service=APP database=r instance=r1 status={rest}")
}

fn instance(rest: &str) -> String {
    format!("INSTANCE database=r instance=r1 status={rest}")
}

#[test]
fn planned_drains_unplanned_cuts_and_up_restores_that_service_alone() {
    let mut rig = Rig::new(RAC, "[service.other]");
    rig.fan(&member("down reason=USER"), 9).serves("r2 r3").has_cut(&[]);
    rig.fan(&member("up"), 8).serves("r1 r2 r3").fan(&member("down reason=FAILURE"), 7);
    rig.has_cut(&["app on r/r1"]).restart().serves("r2 r3").serves_for(OTHER, "r1 r2 r3");
}

#[test]
fn a_late_down_cuts_only_older_sessions_and_takes_nothing_away() {
    let mut rig = Rig::new(RAC, "");
    rig.fan(&instance("up"), 1).fan(&instance("down"), 5).serves("r1 r2 r3");
    assert_eq!(rig.cuts[0].before, Some(seconds(rig.now.as_secs() - 4)));
    rig.has_cut(&["all on r/r1"]).fan(&instance("down"), 0).fan(&instance("up"), 1).serves("r2 r3");
}

#[test]
fn events_of_one_second_apply_in_order_of_arrival() {
    let mut rig = Rig::new(RAC, "");
    rig.fan(&member("up"), 0).fan(&instance("down"), 0).serves("r2 r3");
    rig.fan(&member("up"), 0).serves("r1 r2 r3").fan(&member("down"), 0).serves("r2 r3");
}

#[test]
fn a_clock_far_ahead_keeps_no_later_event_out() {
    Rig::new(RAC, "").fan(&instance("down"), -3600).fan(&instance("up"), 0).serves("r1 r2 r3");
}

#[test]
fn a_lost_up_is_made_good_by_the_probe_or_the_operator() {
    let mut rig = Rig::new(RAC, "");
    rig.offer("r", &["app"]).fan(&instance("down"), 0).fan(&member("down"), 0);
    rig.wait(59).serves("r2 r3").wait(2).serves("r1 r2 r3");
    rig.fan(&instance("down"), 0).order(order(Start, "")).serves("r1 r2 r3");
}

#[test]
fn only_an_unplanned_event_calls_on_an_available_database() {
    for (reason, serving) in [("USER", ""), ("FAILURE", "b1")] {
        let event = format!("SERVICE service=app database=a status=down reason={reason}");
        Rig::new(GG, "preferred = 'a'\navailable = 'b'").fan(&event, 0).serves(serving);
    }
}

#[test]
fn clusterware_may_move_a_service_between_listed_instances() {
    let mut rig = Rig::new(RAC, "instances.r = { preferred = 'r1', available = 'r2' }");
    rig.fan(&member("down reason=USER"), 0).serves("r2");
}

#[test]
fn a_node_is_known_by_its_vip_and_told_apart_by_its_domain() {
    let hosts = RAC.replace("r1:1", "n1-vip.east:1").replace("r2:1", "n1.west:1");
    let mut rig = Rig::new(&hosts, "");
    let down = |host| format!("NODE host={host} status=nodedown");
    assert!(rig.try_fan(&down("n1"), 0).unwrap_err().contains("several domains"));
    assert!(rig.try_fan(&down("n1.north"), 0).unwrap_err().contains("unknown host"));
    rig.fan(&down("N1.east"), 0)
        .has_cut(&["all on r/r1"])
        .fan("NODE host=n1.east status=up", 0)
        .serves("r2 r3");
    rig.change("r3", |node| node.report.host = Some("n3.east".into()))
        .fan(&down("n3"), 0)
        .serves("r2");
}

#[test]
fn names_may_be_oracles_and_strangers_change_nothing() {
    let mut rig = Rig::new(RAC, "");
    let before = rig.estate.memory();
    for words in [member("down").replace("APP", "hr"), instance("down").replace("r1", "r9")] {
        assert!(rig.try_fan(&words, 0).unwrap_err().contains("unknown"));
    }
    assert_eq!(rig.fan(&member("unknown"), 0).estate.memory(), before);
    rig.change("r", |node| node.report.unique_name = Some("ORCL_A".into()));
    rig.fan("SERVICE service=app.corp database=orcl_a db_domain=corp status=down", 0)
        .has_cut(&["app on r"]);
}
