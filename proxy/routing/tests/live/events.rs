//! The agent's own changes as FAN events.

use tnsgate_routing::order::Verb::{Start, Stop};

use crate::rig::{DG, GG, RAC, Rig, file, order};

fn emitted(rig: &mut Rig) -> Vec<String> {
    let lines = rig.events.drain(..).map(|event| {
        let place = event.instance.or(event.database).unwrap();
        format!("{} {place} {} {}", event.kind.word(), event.status.word(), event.reason.unwrap())
    });
    lines.collect()
}

#[test]
fn a_start_a_restart_and_a_reload_are_no_news() {
    let mut rig = Rig::new(DG, "role = 'primary'");
    assert_eq!(emitted(rig.restart().reload(&file(DG, "role = 'primary'")).wait(1)), [""; 0]);
}

#[test]
fn orders_are_planned_and_carry_the_cardinality() {
    let mut rig = Rig::new(RAC, "");
    assert_eq!(rig.order(order(Stop, "r/r1")).events[0].card, Some(2));
    assert_eq!(
        emitted(rig.order(order(Start, ""))),
        ["SERVICEMEMBER r1 down USER", "SERVICEMEMBER r1 up USER"]
    );
}

#[test]
fn a_failover_tells_of_the_instance_the_database_and_both_ends() {
    let expected = [
        "INSTANCE a1 down FAILURE",
        "DATABASE a down FAILURE",
        "SERVICEMEMBER a1 down FAILURE",
        "SERVICE a down FAILURE",
        "SERVICEMEMBER b1 up FAILURE",
        "SERVICE b up FAILURE",
    ];
    assert_eq!(emitted(Rig::new(GG, "preferred = 'a'\navailable = 'b'").down("a")), expected);
}

#[test]
fn lag_is_no_failure_and_says_why() {
    let mut rig = Rig::new(DG, "role = 'physical_standby'\nlag = 15");
    assert!(rig.lag("s", 20).events[0].detail.as_ref().unwrap().contains("20.0 s is over"));
    assert_eq!(
        emitted(&mut rig),
        ["SERVICEMEMBER s1 down DEPENDENCY", "SERVICE s down DEPENDENCY"]
    );
}

#[test]
fn an_order_before_the_first_probes_makes_no_news_of_them() {
    let mut rig = Rig::new(RAC, "");
    rig.restart_unprobed().order(order(Stop, "r/r1")).wait(1).serves("r2 r3");
    assert_eq!(emitted(&mut rig), [""; 0]);
}
