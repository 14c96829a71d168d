//! Who may be the primary, and whose sessions a change of role cuts.

use tnsgate_routing::config::Role::{PhysicalStandby, Primary, SnapshotStandby};
use tnsgate_routing::report::{Reading, Report};

use crate::rig::{DG, Rig, file, seconds};

const WRITER: &str = "role = 'primary'";

fn with_incarnations() -> Rig {
    Rig::of(&file(DG, WRITER), |node| {
        (node.report.dbid, node.report.incarnation) = (Some(1), Some(1))
    })
}

#[test]
fn a_switchover_cuts_the_services_that_lose_their_role() {
    let others = "[service.ro]\nrole = 'physical_standby'\n[service.any]\n[service.gg]\nrole = 'primary'\ncuts = false";
    let mut rig = Rig::new(DG, &format!("{WRITER}\n{others}"));
    rig.role("p", PhysicalStandby).has_cut(&["app on p"]).role("s", Primary).has_cut(&["ro on s"]);
    rig.serves("s1").role("t", SnapshotStandby).has_cut(&["ro on t", "any on t"]);
}

#[test]
fn the_newer_incarnation_wins_even_while_it_is_down() {
    let mut rig = with_incarnations();
    rig.lag("s", 3)
        .down("p")
        .edit("s", |node| node.report.incarnation = Some(2))
        .role("s", Primary);
    rig.has_said("3.0 s, is the possible loss").has_cut(&["app on p"]).up("p").serves("s1");
    assert!(rig.estate.overview(rig.now).alarms[0].contains("former primary"));
    rig.down("s").restart().serves("").has_cut(&[]);
}

#[test]
fn equal_claims_refuse_writes_and_cut_nothing_until_one_goes() {
    let mut rig = with_incarnations();
    rig.role("s", Primary).serves("").wait(2).has_said("ALARM: p and s both claim");
    rig.change("p", |node| node.probe_fails = true).restart().serves("").has_cut(&[]);
    rig.down("p").wait(11).serves("s1").has_cut(&["app on p"]);
}

#[test]
fn a_stored_role_outranks_the_file_until_another_claims_it() {
    let mut rig = Rig::new(DG, WRITER);
    rig.role("p", PhysicalStandby).role("s", Primary);
    rig.change("p s", |node| node.probe_fails = true).restart().serves("s1");
    rig.role("t", Primary).serves("t1").role("t", PhysicalStandby).serves("");
}

#[test]
fn a_former_primary_that_is_only_mounted_disputes_nothing() {
    let mut rig = Rig::new(DG, WRITER);
    rig.down("p").role("s", Primary).change("s", |node| node.probe_fails = true);
    rig.edit("p", |node| node.report.open = false).up("p").serves("s1");
}

#[test]
fn a_slow_answer_undoes_no_newer_one() {
    let mut rig = Rig::new(DG, WRITER);
    rig.role("p", PhysicalStandby);
    let late = Reading::Report(Report::of(Primary).into());
    rig.estate.observe("p", "p2", late, rig.now - seconds(1), rig.now);
    rig.settle();
    rig.serves("");
}

#[test]
fn a_clock_set_back_hides_no_switchover() {
    let mut rig = Rig::new(DG, WRITER);
    rig.now -= seconds(3600);
    rig.role("p", PhysicalStandby).role("s", Primary).serves("s1");
}

#[test]
fn a_reload_swallows_no_change_of_role() {
    let mut rig = Rig::new(DG, WRITER);
    rig.edit("p", |node| node.report.role = PhysicalStandby).observe("p1");
    rig.reload(&file(DG, WRITER)).has_cut(&["app on p"]);
}

#[test]
fn a_cut_is_repeated_until_the_proxy_has_it() {
    let mut rig = Rig::new(DG, WRITER);
    rig.proxy_is_away = true;
    rig.role("p", PhysicalStandby).proxy_is_away = false;
    rig.restart().has_cut(&["app on p"]).down("t").has_cut(&[]);
}
