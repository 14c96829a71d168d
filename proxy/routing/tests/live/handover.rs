//! Relocating a GoldenGate writer.

use tnsgate_routing::NoRoute;
use tnsgate_routing::feed::ServiceState;
use tnsgate_routing::order::Order;
use tnsgate_routing::order::Verb::{Start, Stop};
use tnsgate_routing::report::Reading;

use crate::rig::{GG, Rig, file, forced, order, relocation, seconds};

const WRITER: &str = "preferred = 'a'\navailable = ['b', 'c']";

fn moving(databases: &str) -> Rig {
    let mut rig = Rig::new(databases, WRITER);
    rig.change("a", |node| node.report.current_scn = Some(100));
    assert!(rig.try_order(&relocation("a", "b")).unwrap().handover);
    rig
}

fn drain(rig: &mut Rig) -> &mut Rig {
    rig.estate.observe_drained("app", "a", rig.now);
    rig.wait(1)
}

fn apply<'r>(rig: &'r mut Rig, database: &str, replicat: &str, position: u64) -> &'r mut Rig {
    rig.change(database, |node| _ = node.report.applied.insert(replicat.into(), position))
}

#[test]
fn the_target_admits_only_past_the_scn_read_after_the_drain() {
    let mut rig = moving(GG);
    apply(&mut rig, "b", "rep", 150).wait(5).restart().serves("");
    assert_eq!(rig.connect("(SERVICE_NAME=app)").err(), Some(NoRoute::Unplaced));
    assert_eq!(rig.estate.drains_awaited(), [("app".into(), "a".into())]);
    rig.estate.observe_drained("app", "a", rig.now);
    let begun_earlier = Reading::Report(rig.nodes["a1"].report.clone().into());
    rig.estate.observe("a", "a1", begun_earlier, rig.now - seconds(1), rig.now);
    rig.change("a", |node| node.report.current_scn = Some(200)).restart();
    apply(&mut rig, "b", "rep", 200).wait(120).serves("");
    assert!(rig.estate.overview(rig.now).decisions[0].detail.as_ref().unwrap().contains("SCN 200"));
    apply(&mut rig, "b", "rep", 201).serves("b1").has_cut(&[]);
}

#[test]
fn the_slowest_replicat_counts_unless_the_file_names_one() {
    let named = GG.replace("goldengate = true", "goldengate.replicats.A = 'FromA'");
    for (databases, serving) in [(GG, ""), (&named, "b1")] {
        let mut rig = moving(databases);
        apply(drain(&mut rig), "b", "ogg$fromc", 5);
        apply(&mut rig, "b", "ogg$froma", 101).serves(serving);
    }
}

#[test]
fn with_the_source_lost_only_force_ends_it() {
    let mut rig = moving(GG);
    drain(rig.lag("b", 4).down("a")).wait(120).order(order(Start, "")).serves("");
    rig.order(forced(order(Start, ""))).serves("b1").has_said("4.0 s, is the possible loss");
}

#[test]
fn it_can_be_turned_back_but_not_aside() {
    moving(GG)
        .refuses(relocation("b", "c"), "still moving")
        .order(relocation("b", "a"))
        .serves("a1");
}

#[test]
fn a_failed_target_gives_way_to_the_source_or_to_another_that_waits() {
    moving(GG).down("b").serves("a1");
    let mut rig = moving(GG);
    drain(&mut rig).order(order(Stop, "a")).down("b").serves("");
    apply(&mut rig, "c", "rep", 101).serves("c1");
}

#[test]
fn a_stopped_source_takes_no_writes_behind_the_awaited_scn() {
    let mut rig = moving(GG);
    drain(&mut rig).order(order(Stop, "a")).down("c b").serves("");
}

#[test]
fn redirect_mode_waits_out_a_timeout_that_must_be_given() {
    let mut rig = Rig::new(GG, &format!("{WRITER}\nmode = 'redirect'"));
    rig.change("a", |node| node.report.current_scn = Some(100));
    apply(&mut rig, "b", "rep", 101).refuses(relocation("a", "b"), "--drain-timeout");
    rig.order(Order { drain_timeout: Some(seconds(5)), ..relocation("a", "b") });
    rig.wait(4).serves("").wait(2).serves("b1");
}

#[test]
fn readers_and_failovers_do_not_wait() {
    Rig::new(GG, &format!("{WRITER}\nlag = 15")).order(relocation("a", "b")).serves("b1");
    Rig::new(GG, WRITER).lag("b", 9).down("a").serves("b1").has_said("9.0 s, is the possible loss");
}

#[test]
fn a_file_that_drops_the_target_drops_the_move() {
    let mut rig = moving(GG);
    rig.reload(&file(GG, "preferred = 'a'\navailable = 'c'")).serves("a1");
    assert_eq!(rig.table.services()[0].state, ServiceState::Started);
    assert!(rig.estate.drains_awaited().is_empty());
}

fn with_surviving_sessions() -> Rig {
    Rig { sessions_survive: true, ..Rig::new(GG, WRITER) }
}

#[test]
fn a_source_that_was_only_out_of_sight_keeps_its_writer() {
    let mut rig = with_surviving_sessions();
    rig.change("a", |node| (node.listens, node.probe_fails) = (false, true)).wait(20).serves("");
    rig.restart().serves("").change("a", |node| node.listens = true).serves("a1").has_cut(&[]);
}

#[test]
fn a_source_that_stays_silent_is_cut_before_the_target_admits() {
    let mut rig = with_surviving_sessions();
    rig.change("a", |node| (node.listens, node.probe_fails) = (false, true));
    rig.wait(29).serves("").has_cut(&[]).wait(2).has_cut(&["app on a"]).serves("b1");
    rig.has_said("ALARM: app fails over from a to b");
}

#[test]
fn a_source_that_answers_is_left_only_when_its_sessions_have_ended() {
    let mut rig = with_surviving_sessions();
    rig.offer("a", &[]).wait(120).serves("").has_cut(&[]);
    drain(&mut rig).serves("b1");
}

#[test]
fn a_file_that_moves_the_writer_hands_it_over() {
    let mut rig = Rig::new(GG, WRITER);
    rig.change("a", |node| node.report.current_scn = Some(100));
    rig.reload(&file(GG, "preferred = 'b'")).restart().serves("");
    apply(drain(&mut rig), "b", "rep", 100).serves("");
    apply(&mut rig, "b", "rep", 101).serves("b1");
}

#[test]
fn a_stopped_peer_is_no_last_resort_for_a_writer() {
    Rig::new(GG, "preferred = 'a'\navailable = 'b'").order(order(Stop, "b")).down("a").serves("");
}
