//! Evidence that is weak, old or passing.

use tnsgate_routing::NoRoute;
use tnsgate_routing::config::Role::Primary;
use tnsgate_routing::fan::{Event, Kind, Status};
use tnsgate_routing::order::Order;
use tnsgate_routing::order::{Scope, Verb};
use tnsgate_routing::report::Reading;

use crate::rig::{DG, Rig, order, seconds};

const WRITER: &str = "role = 'primary'";

#[test]
fn an_instance_whose_probe_times_out_comes_after_one_that_answers() {
    let mut rig = Rig::new(DG, WRITER);
    let reached_after = |rig: &mut Rig, took| {
        rig.estate.observe(
            "p",
            "p1",
            Reading::Failed("no".into()),
            rig.now - seconds(took),
            rig.now,
        );
        rig.settle();
        let names =
            [(); 4].map(|()| rig.connect("(SERVICE_NAME=app)").unwrap().instance.name.clone());
        names.contains(&"p1".into())
    };
    assert_eq!([0, 3, 0].map(|took| reached_after(&mut rig, took)), [true, false, true]);
}

#[test]
fn a_short_outage_settles_no_dispute() {
    let mut rig = Rig::new(DG, WRITER);
    rig.role("s", Primary).wait(2).serves("");
    assert_eq!(rig.connect("(SID=p1)").err(), Some(NoRoute::DeposedSid));
    rig.change("p", |node| (node.listens, node.probe_fails) = (false, true));
    rig.wait(9).serves("").has_cut(&[]).wait(2).has_cut(&["app on p"]);
}

#[test]
fn an_old_event_yields_to_a_probe_that_answers() {
    const DOWN: &str = "DATABASE database=p status=down reason=FAILURE";
    let mut rig = Rig::new(DG, WRITER);
    rig.fan(DOWN, 61).serves("p1 p2").has_cut(&["all on p"]);
    rig.change("p", |node| node.probe_fails = true).fan(DOWN, 61).serves("");
}

#[test]
fn an_order_says_when_it_leaves_a_service_out() {
    let mut rig = Rig::new(DG, WRITER);
    let said = |rig: &mut Rig, order| rig.try_order(&order).unwrap().said.join("; ");
    assert!(said(&mut rig, order(Verb::Start, "s")).contains("does not run there: its role"));
    let drain = Order::new(Verb::Stop, None, Scope::database("p"));
    assert!(said(&mut rig, drain).contains("app now has no instance"));
}

#[test]
fn events_keep_their_order_after_the_clock_is_set_forward() {
    let mut rig = Rig::new(DG, WRITER);
    let wall = rig.now + seconds(3600);
    for (status, age) in [(Status::Up, 1), (Status::Down, 2)] {
        let (database, time) = (Some("p".into()), Some(wall - seconds(age)));
        let event = Event { database, time, ..Event::new(Kind::Database, status) };
        rig.estate.fan(&event, rig.now, wall).unwrap();
    }
    rig.wait(1).serves("p1 p2");
}
