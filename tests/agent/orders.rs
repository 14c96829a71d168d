//! GDSCTL's verbs, typed as an operator would.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tnsgate_loadgen::{Database, Failure};

use crate::gate::logged;
use crate::simulated::{Simulated, assert_cut, assert_open, rac, standby};
use crate::site::{Site, assert_says};

const REFUSED: Result<String, Failure> = Err(Failure::Refused(12514));

fn cluster() -> ([Database; 2], Site) {
    let (nodes, rac) = rac();
    let site = Site::start(&format!(
        "{rac}[service]
        sales = {{}}
        billing = {{}}
        extract = {{ cuts = false }}
        batch = {{ instances.rac = {{ preferred = ['i1'], available = ['i2'] }} }}"
    ));
    (nodes, site)
}

#[test]
fn a_plain_stop_refuses_new_connections_and_waits_for_the_open_ones() {
    let (_nodes, site) = cluster();
    let [mut one, mut two] = ["i1", "i2"].map(|instance| site.session_on("sales", instance));
    let mut stop = site.begin("stop service sales --wait");
    stop.await_words("2 sessions still open");
    assert_eq!(site.reached("sales"), REFUSED);
    assert_open([&mut one, &mut two, &mut site.connect("billing").unwrap()]);
    one.close().unwrap();
    stop.await_words("1 session still open");
    assert!(!stop.has_ended());
    two.close().unwrap();
    assert_says(stop.succeeds(), "0 sessions open");

    site.run("start service sales --instance i2");
    assert_eq!(site.placement("sales"), ["i2"]);
    site.run("start service sales");
    assert_eq!(site.placement("sales"), ["i1", "i2"]);
}

#[test]
fn force_cuts_only_that_service_there() {
    let (_nodes, site) = cluster();
    let [there, mut elsewhere] = ["i1", "i2"].map(|instance| site.session_on("sales", instance));
    let [mut billing, mut extract] = ["billing", "extract"].map(|name| site.session_on(name, "i1"));
    site.run("stop service sales --database rac --instance i1 --force");
    assert_cut(there);
    assert_says(logged(&site.proxy, "result", "cut")["reason"].to_string(), "operator");
    assert_says(site.run("stop service extract --force"), "cuts = false");

    // A cut is carried out once.
    site.run("start service sales");
    let mut later = site.session_on("sales", "i1");
    site.run("stop service billing");
    assert_open([&mut elsewhere, &mut billing, &mut extract, &mut later]);
}

#[test]
fn a_drain_timeout_cuts_only_with_stop_option_immediate_and_only_when_it_is_up() {
    let (_nodes, mut site) = cluster();
    let [mut sales, mut billing] = ["sales", "billing"].map(|name| site.session_on(name, "i1"));
    assert_says(site.failure("stop service sales --drain-timeout 50ms --wait"), "--force cuts");
    assert_open([&mut sales]);

    site.run("stop service billing --drain-timeout 1h --stop-option immediate");
    let began = Instant::now();
    site.run("stop service sales --drain-timeout 1s --stop-option immediate");
    site.kill_agent();
    site.start_agent();
    assert_cut(sales);
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_open([&mut billing]);

    assert_says(site.run("services"), "its sessions are cut in");
    site.run("start service billing");
    assert_eq!(site.json("services billing")["decisions"], json!([]));
}

#[test]
fn a_drain_takes_every_service_off_an_instance() {
    let (_nodes, site) = cluster();
    let [mut sales, mut extract] = ["sales", "extract"].map(|name| site.session_on(name, "i1"));
    let mut elsewhere = site.session_on("sales", "i2");
    assert_says(site.run("drain --instance i1"), "2 sessions still open on rac/i1");
    for service in ["sales", "billing", "extract"] {
        assert_eq!(site.placement(service), ["i2"]);
    }
    assert_open([&mut sales]);

    site.run("drain --instance i1 --force");
    assert_cut(sales);
    assert_open([&mut extract, &mut elsewhere]);
    site.run("start service --instance i1");
    assert_eq!(site.placement("sales"), ["i1", "i2"]);
}

#[test]
fn orders_survive_restarts() {
    let (_nodes, mut site) = cluster();
    assert_says(site.failure("disable service billing"), "stop it first");
    let moved = site.session_on("batch", "i1");
    for order in [
        "stop service sales --instance i2",
        "stop service billing",
        "disable service billing",
        "relocate service batch --database rac --old-instance i1 --new-instance i2 --force",
    ] {
        site.run(order);
    }
    assert_cut(moved);
    let decisions = site.json("services")["decisions"].take();

    site.kill_agent();
    std::fs::remove_file(site.proxy.state_dir().join("table.json")).ok();
    site.proxy.restart().unwrap();
    site.start_agent();
    assert_eq!(site.json("services")["decisions"], decisions);
    assert_eq!(site.placement("sales"), ["i1"]);
    assert_eq!(site.reached("batch").unwrap(), "i2");
    assert_eq!(site.reached("billing"), REFUSED);
    assert_says(site.failure("start service billing"), "enable it first");
    site.run("enable service billing");
    assert_eq!(site.placement("billing"), ["i1", "i2"]);

    site.run("drain --database rac");
    site.restart_both();
    assert_eq!(site.placement("extract"), [""; 0]);
}

#[test]
fn a_failover_is_not_undone_by_a_restart() {
    let [one, two] = ["one", "two"].map(Simulated::standby);
    let mut site = Site::start(&format!(
        "{one}{two}[service.reports]\npreferred = ['one']\navailable = ['two']"
    ));
    one.report(json!({"running": false, "reason": "patching"}));
    site.await_placement("reports", &["two"]);
    one.report(standby(0));
    site.restart_both();
    assert_eq!(site.reached("reports").unwrap(), "two");
    site.run("relocate service reports --database one");
    assert_eq!(site.reached("reports").unwrap(), "one");
}

#[test]
fn a_misspelt_name_lists_near_matches_and_changes_nothing() {
    let (_nodes, site) = cluster();
    let mut session = site.session_on("sales", "i1");
    let before = site.json("services");
    for (line, near) in [
        ("stop service slaes --force", "sales"),
        ("stop service sales --database rca --force", "rac"),
        ("drain --instance i3 --force", "i1"),
        ("relocate service batch --old-instance i1 --new-instance j2", "i2"),
        ("start service biling", "billing"),
        ("enable service biling", "billing"),
        ("disable service biling", "billing"),
        ("services slaes", "sales"),
        ("sessions --service slaes", "sales"),
        ("explain slaes", "sales"),
    ] {
        assert_says(site.failure(line), near);
    }
    assert_eq!(site.json("services"), before);
    assert_open([&mut session]);
}

#[test]
fn redirected_sessions_are_never_reported_as_zero() {
    let (_nodes, rac) = rac();
    let site = Site::start(&format!("{rac}[service.sales]\nmode = 'redirect'"));
    let mut unseen = site.session_on("sales", "i1");
    assert_eq!(site.json("sessions")["total"], Value::Null);
    assert_eq!(site.json("services")["services"][0]["sessions"], Value::Null);
    assert_eq!(site.json("databases")["databases"][0]["sessions"], Value::Null);
    for said in [
        site.run("sessions"),
        site.run("stop service sales --instance i1 --force"),
        site.failure("drain --instance i1 --wait"),
    ] {
        assert_says(&said, "cannot be seen");
        assert!(!said.contains("0 sessions"), "{said}");
    }
    assert_open([&mut unseen]);
    assert_eq!(site.reached("sales").unwrap(), "i2");
}
