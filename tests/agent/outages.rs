//! Troubles of the agent, a listener or a probe, which sessions must not notice.

use std::fs;

use serde_json::json;

use crate::application::Application;
use crate::probed::{PASSWORD, Probed};
use crate::site::{Site, assert_says};
use crate::support::eventually;
use crate::tools::skip_unless_python;

const SERVICES: &str = "
[service]
sales = { role = 'primary' }
reports = { role = 'physical_standby', lag = '60s' }";

#[test]
fn killing_and_restarting_the_agent_loses_no_session_and_no_connect() {
    if skip_unless_python() {
        return;
    }
    let (mut app, east, west) =
        (Application::start(), Probed::primary("east"), Probed::standby("west"));
    // Against the file, so that falling back on it would show.
    east.set(json!({"role": "PHYSICAL STANDBY"}));
    west.set(json!({"role": "PRIMARY"}));
    let mut site = Site::start(&format!("{east}{west}{SERVICES}"));
    let (writer, reader) = (app.open(&site, "sales", "west"), app.open(&site, "reports", "east"));
    app.start_loop(&site, "sales");
    for _ in 0..2 {
        site.kill_agent();
        app.await_loop_on("west");
        site.start_agent();
        assert_eq!(site.placement("reports"), ["east"]);
        app.await_loop_on("west");
    }
    let tally = app.stop_loop();
    assert!(tally.failures.is_empty() && tally.served.len() == 1, "{tally:?}");
    app.assert_on(writer, "west");
    app.assert_on(reader, "east");
    assert!(site.proxy.log().unwrap().iter().all(|line| line["held_ms"].is_null()));
}

#[test]
fn a_listener_restart_and_an_expired_password_lose_no_session() {
    const NEW_PASSWORD: &str = "correct_horse_battery";
    if skip_unless_python() {
        return;
    }
    let (mut app, east) = (Application::start(), Probed::primary("east"));
    let site = Site::start(&format!("{east}[service.sales]\nrole = 'primary'"));
    let writer = app.open(&site, "sales", "east");

    east.set(json!({"listening": false}));
    site.await_placement("sales", &[]);
    app.assert_on(writer, "east");
    let waiting = app.begin(&site, "sales");
    site.await_held(1);
    east.set(json!({"listening": true}));
    app.assert_on(waiting, "east");

    east.set(json!({"expired": true, "drop": "probe"}));
    site.await_notice("ALARM: the probe of east/east fails");
    let databases = site.run("databases");
    assert_says(&databases, "ORA-28001");
    app.assert_reaches(&site, "sales", "east");
    east.change_password(NEW_PASSWORD);
    site.await_notice("the probe of east/east answers again");
    app.assert_on(writer, "east");
    app.assert_on(waiting, "east");

    let state_dir = site.proxy.state_dir();
    eventually("both have stored", || {
        ["agent.json", "table.json"].iter().all(|name| state_dir.join(name).exists())
    });
    let directories = [state_dir.as_path(), state_dir.parent().unwrap()];
    let files = directories.iter().flat_map(fs::read_dir).flatten().map(|it| it.unwrap().path());
    let pids = [site.proxy.pid(), site.agent.as_ref().unwrap().pid()];
    let command_lines = pids.map(|pid| format!("/proc/{pid}/cmdline").into());
    let texts = Vec::from_iter(files.chain(command_lines).flat_map(fs::read_to_string));
    assert!(texts.len() >= 8, "{texts:?}");
    for text in texts.iter().chain([&databases]) {
        assert!(!text.contains(PASSWORD) && !text.contains(NEW_PASSWORD), "{text}");
    }
}

#[test]
fn a_hung_database_delays_no_other() {
    if skip_unless_python() {
        return;
    }
    let (east, west) = (Probed::primary("east"), Probed::standby("west"));
    let site = Site::start(&format!("{east}{west}{SERVICES}"));
    // The probe's timeout is longer than the waits below.
    east.set(json!({"hang": true}));
    for _ in 0..2 {
        west.set(json!({"lag": 3600}));
        site.await_placement("reports", &[]);
        west.set(json!({"lag": 0}));
        site.await_placement("reports", &["west"]);
    }
    assert_eq!(site.placement("sales"), ["east"]);
}
