//! Moving the writer between GoldenGate's peers.

use serde_json::json;

use crate::application::Application;
use crate::probed::Probed;
use crate::simulated::{Simulated, assert_cut, primary};
use crate::site::{Site, assert_says};
use crate::support::eventually;
use crate::tools::skip_unless_python;

#[test]
fn a_writer_moves_only_once_its_changes_are_applied_unless_its_database_fails() {
    if skip_unless_python() {
        return;
    }
    let (mut app, [east, west]) = (Application::start(), ["east", "west"].map(Probed::primary));
    east.set(json!({"dbid": 1, "scn": 100, "gg_lag": [[4, 1]], "applied": {"OGG$REP": 1}}));
    west.set(json!({"dbid": 2, "gg_lag": [[1, 1]], "applied": {"OGG$REP": 400}}));
    let mut site = Site::start(&format!(
        "{east}goldengate = true\n{west}goldengate = true
        [service.sales]
        preferred = ['east']
        available = ['west']"
    ));
    let writer = app.open(&site, "sales", "east");

    let mut moving = site.begin("relocate service sales --old-db east --new-db west --wait");
    moving.await_words("1 session still open on east");
    let waiting = app.begin(&site, "sales");
    site.await_held(1);
    // The last session writes on, so an SCN read before it ends would be too low.
    app.assert_on(writer, "east");
    east.set(json!({"scn": 500}));
    app.close(writer);
    site.await_report("services", "400, to pass SCN 500");

    // An order returns once all that the agent knows is on disk.
    site.run("enable service sales");
    site.kill_agent();
    east.set(json!({"scn": 900}));
    west.set(json!({"applied": {"OGG$REP": 500}}));
    site.start_agent();
    site.await_report("services", "500, to pass SCN 500");
    assert_eq!((site.placement("sales").len(), west.counts().app_sessions), (0, 0));
    assert!(!moving.has_ended());

    west.set(json!({"applied": {"OGG$REP": 501}}));
    app.assert_on(waiting, "west");
    moving.succeeds();

    eventually("the lag is read", || site.json("databases")["databases"][0]["lag_seconds"] == 4.0);
    west.crash();
    site.await_notice("from west to east; its last known lag, 4.0 s, is the possible loss");
    app.assert_reaches(&site, "sales", "east");
}

#[test]
fn force_ends_the_drain_but_only_a_forced_start_skips_the_wait_for_the_replicat() {
    let [east, west] = ["east", "west"].map(Simulated::primary);
    for database in [&east, &west] {
        let mut report = primary();
        report["goldengate"] = json!({"lag": 9, "heartbeat_age": 1});
        (report["current_scn"], report["applied"]) = (500.into(), json!({"OGG$REP": 400}));
        database.report(report);
    }
    let site = Site::start(&format!(
        "{east}goldengate = true\n{west}goldengate = true
        [service.sales]
        preferred = ['east']
        available = ['west']"
    ));
    let writer = site.session_on("sales", "east");
    site.run("relocate service sales --old-db east --new-db west --force");
    assert_cut(writer);
    site.await_report("services", "400, to pass SCN 500");
    site.run("start service sales");
    assert_eq!(site.placement("sales"), [""; 0]);
    assert_says(site.run("start service sales --force"), "9.0 s, is the possible loss");
    assert_eq!(site.reached("sales").unwrap(), "west");
}

#[test]
fn a_wait_fails_if_the_writer_goes_back() {
    let [east, west] = ["east", "west"].map(Simulated::primary);
    let site = Site::start(&format!(
        "{east}{west}goldengate = true\n[service.sales]\npreferred = 'east'\navailable = 'west'"
    ));
    let moving = site.begin("relocate service sales --old-db east --new-db west --wait");
    moving.await_words("to read CURRENT_SCN");
    west.report(json!({"running": false}));
    assert_says(moving.fails(), "east/east takes connections again");
}

#[test]
fn a_failover_waits_for_the_sessions_of_a_source_that_still_serves_them() {
    let [east, west] = ["east", "west"].map(Simulated::primary);
    let site = Site::start(&format!(
        "{east}{west}goldengate = true\n[service.sales]\npreferred = 'east'\navailable = 'west'"
    ));
    let mut writer = site.session_on("sales", "east");
    east.report(json!({"role": "PRIMARY", "open_mode": "READ WRITE", "services": []}));
    site.await_report("databases", "failing over to west once its sessions on east have ended");
    assert_eq!(writer.database().unwrap(), "east");
    site.await_placement("sales", &[]);
    writer.close().unwrap();
    assert_eq!(site.reached("sales").unwrap(), "west");
    site.await_notice("ALARM: sales fails over from east to west");
}
