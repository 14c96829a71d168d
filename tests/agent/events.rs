//! What the agent tells the operator's programs: events, callouts and start hooks.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tnsgate_loadgen::process::output_of;

use crate::simulated::{Simulated, primary, standby};
use crate::site::{Site, assert_says};
use crate::support::eventually;

#[test]
fn changes_reach_the_event_stream_and_callouts_in_order() {
    let directory = TempDir::new().unwrap();
    let [draft, callout, log] = ["draft", "callout", "log"].map(|name| directory.path().join(name));
    fs::write(&draft, format!("#!/bin/sh\necho \"$@\" >> {log:?}\n")).unwrap();
    // Written from this process, it could still be open in another test's child, and not execute.
    output_of(Command::new("install").args([&draft, &callout])).unwrap();
    let east = Simulated::primary("east");
    let mut site =
        Site::start(&format!("callouts = [{callout:?}]\n{east}[service.sales]\nrole = 'primary'"));
    let events = site.begin("events");
    events.await_words("subscribed");

    site.run("stop service sales");
    site.run("start service sales");
    east.report(standby(0));
    let expected = ["down reason=USER", "up reason=USER", "down reason=FAILURE"].map(|change| {
        format!(
            "SERVICEMEMBER VERSION=1.0 service=sales database=east instance=east host=127.0.0.1 \
             status={change}"
        )
    });
    let members = |text: String| {
        let lines = text.lines().filter(|line| line.starts_with("SERVICEMEMBER"));
        Vec::from_iter(lines.filter_map(|line| Some(line.split_once(" card=")?.0.to_owned())))
    };
    let called = || members(fs::read_to_string(&log).unwrap_or_default());
    eventually("all are out", || called().len() >= 3 && members(events.said()).len() >= 3);
    assert_eq!(called(), expected);
    assert_eq!(members(events.said()), expected);

    site.kill_agent();
    assert_says(events.fails(), "events ended");
}

#[test]
fn a_service_is_placed_only_once_its_start_hook_has_started_it() {
    let (directory, east) = (TempDir::new().unwrap(), Simulated::primary("east"));
    let offering = |services: &[&str]| {
        let mut report = primary();
        report["services"] = json!(services);
        east.report(report);
    };
    offering(&["other"]);
    let log = directory.path().join("log");
    let hook = "echo $TNSGATE_SERVICE $TNSGATE_DATABASE $TNSGATE_INSTANCE >> $0";
    let site = Site::start(&format!(
        "{east}[service]
        sales.start_hook = ['/bin/sh', '-c', '{hook}', {log:?}]
        broken.start_hook = ['/bin/sh', '-c', 'echo no such service >&2; exit 3']"
    ));
    let calls = || fs::read_to_string(&log).unwrap_or_default();
    eventually("the hook has run", || !calls().is_empty());
    site.await_notice("ALARM: broken did not start on east/east");
    site.await_notice("no such service");
    assert_eq!(site.placement("sales"), [""; 0]);

    offering(&["other", "sales"]);
    assert_eq!(site.reached("sales").unwrap(), "east");
    assert_eq!(calls(), "sales east east\n");
}
