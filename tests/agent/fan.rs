//! FAN events from database nodes.

use jiff::{SignedDuration, Timestamp};
use tnsgate_loadgen::{Answer, Database};

use crate::simulated::{assert_cut, assert_open, listener, rac};
use crate::site::{Running, Site, assert_says};

const SALES_ON_I1: &str =
    "SERVICEMEMBER VERSION=1.0 service=sales database=rac instance=i1 host=db1";
const I1: &str = "INSTANCE VERSION=1.0 database=rac instance=i1 host=db1";
const FAILED: &str = "status=down reason=FAILURE";

fn cluster() -> ([Database; 2], Site) {
    let (nodes, rac) = rac();
    let services = "[service]\nsales = {}\nbilling = {}\nextract = { cuts = false }";
    (nodes, Site::start(&(rac + services)))
}

fn seconds_ago(seconds: i64) -> String {
    let time = Timestamp::now() - SignedDuration::from_secs(seconds);
    time.strftime("timestamp=%Y-%m-%d %H:%M:%S timezone=+00:00").to_string()
}

#[test]
fn a_planned_down_drains_an_unplanned_one_cuts_and_up_restores() {
    let (_nodes, site) = cluster();
    let [mut there, mut elsewhere] = ["i1", "i2"].map(|name| site.session_on("sales", name));
    let mut billing = site.session_on("billing", "i1");
    site.run(&format!("fan {SALES_ON_I1} status=down reason=USER {}", seconds_ago(0)));
    assert_eq!(site.placement("sales"), ["i2"]);
    assert_open([&mut there]);
    site.run(&format!("fan {SALES_ON_I1} status=up reason=USER {}", seconds_ago(0)));
    assert_eq!(site.placement("sales"), ["i1", "i2"]);

    site.run(&format!("fan {SALES_ON_I1} {FAILED} {}", seconds_ago(0)));
    assert_cut(there);
    assert_eq!(site.placement("sales"), ["i2"]);
    assert_eq!(site.placement("billing"), ["i1", "i2"]);
    assert_open([&mut elsewhere, &mut billing]);
}

#[test]
fn an_event_that_comes_late_undoes_no_newer_one_and_cuts_no_newer_session() {
    let (_nodes, site) = cluster();
    let mut newer = site.session_on("sales", "i1");
    let [oldest, older, old, recent] = [40, 30, 20, 10].map(seconds_ago);
    site.run(&format!("fan {SALES_ON_I1} status=up reason=BOOT {older}"));
    site.run(&format!("fan {SALES_ON_I1} {FAILED} {oldest}"));
    assert_eq!(site.placement("sales"), ["i1", "i2"]);
    site.run(&format!("fan {SALES_ON_I1} {FAILED} {recent}"));
    site.run(&format!("fan {SALES_ON_I1} status=up reason=BOOT {old}"));
    assert_eq!(site.placement("sales"), ["i2"]);
    assert_open([&mut newer]);
}

#[test]
fn an_instances_event_spares_hidden_sessions_and_services_that_opt_out() {
    let (nodes, site) = cluster();
    let [sales, billing, mut extract] =
        ["sales", "billing", "extract"].map(|service| site.session_on(service, "i1"));
    let unnamed = listener("unnamed");
    nodes[0].set_answer(Answer::Redirect(unnamed.address()));
    let mut hidden = site.session_on("sales", "i1");
    assert_eq!(hidden.database().unwrap(), "unnamed");

    site.run(&format!("fan {I1} {FAILED}"));
    [sales, billing].into_iter().for_each(assert_cut);
    assert_eq!(site.placement("extract"), ["i2"]);
    assert_open([&mut extract, &mut hidden]);
    site.run(&format!("fan DATABASE VERSION=1.0 database=rac {FAILED}"));
    assert_cut(hidden);
    assert_open([&mut extract]);
}

#[test]
fn a_forced_command_takes_an_event_and_nothing_else() {
    let (_nodes, site) = cluster();
    let by_ssh = |words: &str| {
        let mut command = site.command("fan --ssh");
        command.env("SSH_ORIGINAL_COMMAND", words);
        Running::start(command)
    };
    let mut session = site.session_on("sales", "i1");
    by_ssh("stop service sales --force").fails();
    by_ssh(&format!("{SALES_ON_I1} {FAILED} --config elsewhere.toml")).fails();
    assert_says(
        by_ssh(&format!("{} {FAILED}", SALES_ON_I1.replace("sales", "slaes"))).fails(),
        "sales",
    );
    assert_says(by_ssh("ASM VERSION=1.0 status=down").succeeds(), "ignored");
    assert_open([&mut session]);
    assert_eq!(site.placement("sales"), ["i1", "i2"]);

    by_ssh(&format!("{SALES_ON_I1} {FAILED} {}", seconds_ago(0))).succeeds();
    assert_cut(session);
}
