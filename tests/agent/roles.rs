//! Data Guard's role changes, read by SQL, as python-oracledb lives through them.

use serde_json::json;

use crate::application::Application;
use crate::gate::logged;
use crate::probed::Probed;
use crate::site::{Site, assert_says};
use crate::support::eventually;
use crate::tools::skip_unless_python;

const SERVICES: &str = "
[service]
sales = { role = 'primary' }
impatient = { role = 'primary', failover_wait = '0s' }
reports = { role = 'physical_standby' }
anywhere = {}";

fn pair() -> (Application, Probed, Probed, Site) {
    let (app, east, west) =
        (Application::start(), Probed::primary("east"), Probed::standby("west"));
    let site = Site::start(&format!("{east}{west}{SERVICES}"));
    (app, east, west, site)
}

#[test]
fn a_switchover_cuts_the_old_writers_and_holds_new_ones_through_the_gap() {
    if skip_unless_python() {
        return;
    }
    let (mut app, east, west, site) = pair();
    let (writer, reader) = (app.open(&site, "sales", "east"), app.open(&site, "reports", "west"));
    site.run("stop service anywhere --database west");
    let indifferent = app.open(&site, "anywhere", "east");
    app.start_loop(&site, "sales");
    app.await_loop_on("east");

    east.set(json!({"role": "PHYSICAL STANDBY"}));
    app.await_cut(writer);
    assert_eq!(logged(&site.proxy, "result", "cut")["service"], "sales");
    let waiting = [(); 3].map(|()| app.begin(&site, "sales"));
    site.await_held(4);
    app.assert_on(reader, "west");

    west.set(json!({"role": "PRIMARY"}));
    waiting.into_iter().for_each(|session| app.assert_on(session, "west"));
    app.await_loop_on("west");
    app.await_cut(reader);
    app.assert_reaches(&site, "reports", "east");
    app.assert_on(indifferent, "east");
    // The loop may have had a session on the old primary at that moment.
    let failures = app.stop_loop().failures;
    assert!(failures.len() <= 1, "{failures:?}");
    assert_eq!(site.proxy.status().unwrap()["connections"]["refused"], 0);
}

#[test]
fn an_old_primary_that_comes_back_after_a_failover_gets_no_writer() {
    if skip_unless_python() {
        return;
    }
    let (mut app, east, west, mut site) = pair();
    west.set(json!({"lag": 7}));
    eventually("the lag is read", || site.json("databases")["databases"][1]["lag_seconds"] == 7.0);
    east.crash();
    site.await_placement("sales", &[]);
    let waiting = app.begin(&site, "sales");
    site.await_held(1);
    west.set(json!({"role": "PRIMARY", "incarnation": 2}));
    app.assert_on(waiting, "west");
    site.await_notice("7.0 s, is the possible loss");

    east.set(json!({"listening": true}));
    site.await_report("databases", "east is a former primary");
    assert_eq!(site.placement("sales"), ["west"]);
    app.assert_on(waiting, "west");
    app.assert_reaches(&site, "sales", "west");

    // The file still calls east the primary, and only the stored state knows better.
    west.crash();
    site.await_placement("sales", &[]);
    site.restart_both();
    assert_eq!(site.placement("sales"), [""; 0]);
    assert_says(site.run("explain sales"), "west has a newer incarnation");
    west.set(json!({"listening": true}));
    app.assert_reaches(&site, "sales", "west");

    east.set(json!({"role": "PHYSICAL STANDBY", "incarnation": 2}));
    app.assert_reaches(&site, "reports", "east");
    eventually("no alarm is left", || site.json("databases")["alarms"] == json!([]));
}

#[test]
fn two_primaries_are_both_refused_with_an_alarm() {
    if skip_unless_python() {
        return;
    }
    let (mut app, _east, west, site) = pair();
    let writer = app.open(&site, "sales", "east");
    west.set(json!({"role": "PRIMARY"}));
    site.await_notice("ALARM: east and west both claim to be the primary");
    site.await_placement("impatient", &[]);
    assert_says(site.json("databases")["alarms"].to_string(), "both claim");
    let refused = app.begin(&site, "impatient");
    assert_says(app.ask(refused).unwrap_err(), "ORA-12514");
    app.assert_on(writer, "east");

    west.set(json!({"role": "PHYSICAL STANDBY"}));
    app.assert_reaches(&site, "sales", "east");
    app.assert_on(writer, "east");
    assert_eq!(site.json("databases")["alarms"], json!([]));
}
