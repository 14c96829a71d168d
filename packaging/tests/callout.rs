//! The FAN callout, with stand-ins for `ssh` and `logger`.
#![allow(clippy::unwrap_used, reason = "a panic fails the test")]

use std::fs;
use std::process::Command;
use std::time::Duration;

use jiff::tz::TimeZone;
use tempfile::TempDir;
use tnsgate_routing::fan::Event;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging");
const NODE_DOWN: [&str; 4] =
    ["NODE", "host=db1", "status=nodedown", "timestamp=01-Jan-1970 12:00:00"];

struct Callout {
    directory: TempDir,
    succeeded: bool,
}

impl Callout {
    /// On a node three hours east of UTC.
    fn run(hosts: &str, more_arguments: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("hosts"), hosts).unwrap();
        let status = Command::new(format!("{PACKAGING}/fan-callout.sh"))
            .args(NODE_DOWN)
            .args(more_arguments)
            .current_dir(&directory)
            .env_clear()
            .env("PATH", format!("{PACKAGING}/tests/bin"))
            .env("TNSGATE_FAN_HOSTS", "hosts")
            .env("TZ", "XXX-3")
            .status();
        Self { directory, succeeded: status.unwrap().success() }
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.directory.path().join(file)).unwrap()
    }

    fn event_at(&self, host: &str) -> Event {
        Event::parse(&[self.read(host)], &TimeZone::UTC).unwrap().unwrap()
    }
}

#[test]
fn every_host_gets_the_event_side_by_side_and_unexpanded() {
    let callout = Callout::run("# proxies\nslow\r\n\nfast # west", &["service=*", "reason=$(id)"]);
    assert!(callout.succeeded);
    let event = callout.event_at("slow");
    assert_eq!(event, callout.event_at("fast"));
    assert_eq!((event.service.as_deref(), event.reason.as_deref()), (Some("*"), Some("$(ID)")));
}

#[test]
fn the_nodes_zone_is_added_only_to_an_event_without_one() {
    for (arguments, hour) in
        [(&[][..], 9), (&["timezone="], 9), (&["db_domain= TIMEZONE=-07:00"], 19)]
    {
        let time = Callout::run("a", arguments).event_at("a").time;
        assert_eq!(time, Some(Duration::from_secs(hour * 3600)), "{arguments:?}");
    }
}

#[test]
fn a_dead_host_is_logged_and_the_others_are_still_told() {
    let callout = Callout::run("dead\nalive\n", &[]);
    assert!(!callout.succeeded);
    assert_eq!(callout.event_at("alive").host.as_deref(), Some("db1"));
    let log = callout.read("syslog");
    assert!(log.contains("dead did not take") && log.contains("Connection refused"), "{log}");
}

#[test]
fn having_no_host_is_logged() {
    let callout = Callout::run("# none yet\n", &[]);
    assert!(!callout.succeeded);
    assert!(callout.read("syslog").contains("names no host"));
}
