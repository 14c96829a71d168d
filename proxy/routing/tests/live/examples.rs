//! Worked examples for tables 5-1 to 5-5 of Oracle's Global Data Services guide.

use tnsgate_routing::config::Role::{PhysicalStandby, Primary};
use tnsgate_routing::order::Verb;
use tnsgate_routing::{Lease, NoRoute};

use crate::rig::{DG, GG, Rig, file, order, relocation};

const TC: &str = "
p = { region = 'east', instances = { p1 = 'p1:1' }, PROBE }
x = { region = 'east', role = 'true_cache', instances = { x1 = 'x1:1' }, PROBE }
y = { region = 'east', role = 'true_cache', instances = { y1 = 'y1:1' }, PROBE }
z = { region = 'west', role = 'true_cache', instances = { z1 = 'z1:1' }, PROBE }";
const WEST: &str = "(SERVICE_NAME=app)(REGION=west)";
const STANDBY: &str = "role = 'physical_standby'";
const LOCAL_FIRST: &str = "locality = 'local_only'\nregion_failover = true";

#[test]
fn example_01_all_are_preferred_and_the_local_one_is_favoured() {
    let mut rig = Rig::new(GG, "preferred_all = true");
    for _ in 0..6 {
        assert_eq!(rig.connect("(SERVICE_NAME=app)").unwrap().instance.name, "a1");
    }
    rig.serves("a1 b1 c1").down("a").serves("b1 c1");
}

#[test]
fn example_02_no_failback_until_relocated() {
    let mut rig = Rig::new(GG, "preferred = 'a'\navailable = 'b'");
    rig.serves("a1").down("a").serves("b1").up("a").wait(60).serves("b1");
    rig.order(relocation("b", "a"));
    rig.estate.observe_drained("app", "b", rig.now);
    rig.change("b", |node| node.report.current_scn = Some(7));
    rig.change("a", |node| node.report.applied = [("rep".into(), 8)].into()).serves("a1");
}

#[test]
fn example_03_a_manual_stop_is_no_failure() {
    let mut rig = Rig::new(GG, "preferred = 'a'\navailable = 'b'");
    rig.order(order(Verb::Stop, "a")).serves("").down("a").serves("");
}

#[test]
fn example_04_available_replaces_one_for_one() {
    let mut rig = Rig::new(GG, "preferred = ['a', 'b']\navailable = 'c'");
    rig.serves("a1 b1").down("a").serves("b1 c1").down("b").serves("c1");
}

#[test]
fn example_05_writes_follow_the_primary() {
    let mut rig = Rig::new(DG, "role = 'primary'");
    rig.serves("p1 p2").down("p").serves("").role("t", Primary).serves("t1");
}

#[test]
fn example_06_reads_follow_the_open_standbys() {
    let mut rig = Rig::new(DG, STANDBY);
    rig.serves("s1 t1").role("p", PhysicalStandby).role("s", Primary).serves("p1 p2 t1");
    Rig::new(DG, STANDBY).change("s", |node| node.report.open = false).serves("t1");
}

#[test]
fn example_07_the_last_standby_is_promoted() {
    for (option, left) in [("", ""), ("failover_primary = true", "s1")] {
        Rig::new(DG, &format!("{STANDBY}\n{option}"))
            .down("p")
            .role("s", Primary)
            .down("t")
            .serves(left);
    }
}

#[test]
fn example_08_local_only() {
    let mut rig = Rig::new(GG, "locality = 'local_only'");
    rig.serves("a1").serves_for(WEST, "b1 c1").down("a").serves("");
}

#[test]
fn example_09_region_failover_is_for_failure_and_not_load() {
    let mut rig = Rig::new(GG, LOCAL_FIRST);
    let _overload =
        Vec::from_iter((0..1000).map(|_| Lease::new(&rig.table.instances()[0].instance)));
    rig.serves("a1").down("a").serves("b1 c1").up("a").serves("a1");
}

#[test]
fn example_10_local_only_starts_nothing_in_another_region() {
    let mut rig = Rig::new(GG, "preferred = 'a'\navailable = 'b'\nlocality = 'local_only'");
    rig.serves("a1").down("a").serves("").serves_for(WEST, "");
}

#[test]
fn example_11_a_remote_client_reaches_the_primary() {
    Rig::new(DG, "role = 'primary'").serves_for(WEST, "p1 p2");
}

#[test]
fn example_12_the_region_is_the_clients_or_the_hosts() {
    let text = file(DG, &format!("{STANDBY}\n{LOCAL_FIRST}"));
    let mut rig = Rig::of(&text, |_| {});
    rig.serves_for("(SERVICE_NAME=app)(REGION=EAST)", "s1").serves_for(WEST, "t1");
    Rig::of(&text.replacen("east", "west", 1), |_| {}).serves("t1");
    assert_eq!(rig.connect("(SERVICE_NAME=app)(REGION=mars)").err().map(NoRoute::ora), Some(12503));
}

#[test]
fn example_13_the_primary_reads_when_every_standby_lags() {
    let mut rig = Rig::new(DG, &format!("{STANDBY}\nlag = 15\nfailover_primary = true"));
    rig.lag("s", 15).lag("t", 3).serves("s1 t1").lag("s", 16).serves("t1");
    rig.lag("t", 40).serves("p1 p2").lag("s", 2).wait(6).serves("s1");
}

#[test]
fn example_14_lag_without_a_fallback() {
    let mut rig = Rig::new(DG, &format!("{STANDBY}\nlag = 15"));
    rig.lag("s", 16).lag("t", 40).serves("").lag("s", 2).wait(6).serves("s1");
    Rig::new(DG, STANDBY).lag("s t", 3600).serves("s1 t1");
}

#[test]
fn example_15_the_source_of_a_reader_farm_comes_last() {
    let farm = GG.replacen("goldengate = true, ", "", 1);
    let mut rig = Rig::new(&farm, "preferred = ['b', 'c']\navailable = 'a'\nlag = 15");
    rig.lag("b c", 5).serves("b1 c1").lag("b c", 20).serves("a1").lag("c", 5).wait(6).serves("c1");
}

#[test]
fn example_16_lag_plays_no_part_in_writes() {
    Rig::new(GG, "").lag("a b c", 3600).serves("a1 b1 c1");
    Rig::new(DG, "role = 'primary'\nlag = 15").lag("p s t", 3600).serves("p1 p2");
}

#[test]
fn example_17_writes_pass_true_caches_by() {
    Rig::new(TC, "preferred = 'p'\nrole = 'primary'").serves("p1");
}

#[test]
fn example_18_true_caches_near_then_far_then_the_primary() {
    let options = format!("role = 'true_cache'\n{LOCAL_FIRST}\nlag = 15\nfailover_primary = true");
    let mut rig = Rig::new(TC, &options);
    rig.serves("x1 y1").lag("x", 20).serves("y1").down("y").serves("z1").down("z").serves("p1");
}
