//! What a valid file means, however it was typed or saved.

use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use tnsgate_routing::config::{self, FastPath, Io, Mode, Protocol, Role};
use tnsgate_routing::{Config, HostPort, Table};

use crate::{EXAMPLE, offers, parse, seeded};

const SMALLEST: &str = "[database.d]\ninstances = { i = 'db:1521' }\n[service.s]";

fn example() -> Config {
    Config::parse(EXAMPLE.as_bytes()).unwrap()
}

#[test]
fn the_example_is_valid_and_warns_of_a_lag_that_nothing_measures() {
    let config = example();
    let listeners = config.listeners.iter().map(|listener| (listener.protocol, listener.queuesize));
    assert_eq!(listeners.collect::<Vec<_>>(), [(Protocol::Tns, 4000), (Protocol::Tcp, 8000)]);
    assert_eq!(config.process.workers, Some(4));
    assert_eq!(config.services[1].mode, Mode::Redirect);
    let warned = config.warnings.iter().map(|warning| {
        EXAMPLE.lines().nth(warning.line.unwrap() - 1).unwrap().split(' ').next().unwrap()
    });
    assert_eq!(warned.collect::<Vec<_>>(), ["[service.reports]"]);
}

#[test]
fn a_listener_a_database_and_a_service_are_enough() {
    let config = parse(SMALLEST);
    assert_eq!((config.process.io, config.process.fast_path), (Io::Auto, FastPath::Auto));
    assert_eq!(config.limits.inbound_timeout, Duration::from_secs(60));
    assert_eq!((config.databases[0].role, config.services[0].mode), (Role::Primary, Mode::Relay));
    assert_eq!(config.warnings, []);
}

#[test]
fn other_ways_to_save_or_type_it_give_the_same_result() {
    for variant in [
        format!("\u{feff}{EXAMPLE}"),
        EXAMPLE.replace('\n', "\r\n"),
        EXAMPLE.trim_end().into(),
        EXAMPLE.replace('\n', " \t\n  ").replace(" = ", "\t=   "),
        EXAMPLE.replace("= \"", "= \" ").replace("\"\n", " \"\n"),
        EXAMPLE.replace('"', "'"),
        EXAMPLE.replace("physical_standby", "PHYSICAL STANDBY").replace("local_only", "Local-Only"),
        EXAMPLE
            .replace("role", "ROLE")
            .replace("[service", "[Service")
            .replace("example", "EXAMPLE"),
        EXAMPLE.replace("\"north\"", "\"North\"").replacen("\"orders\"", "\"ORDERS\"", 1),
    ] {
        assert_eq!(Config::parse(variant.as_bytes()), Ok(example()), "{variant}");
    }
}

#[test]
fn a_file_in_capitals_routes_the_same() {
    let capitals = EXAMPLE.to_uppercase().replace("TRUE", "true");
    let table = Table::build(&Config::parse(capitals.as_bytes()).unwrap(), None);
    let offered = offers(&table, "(SERVICE_NAME=reports.orders.oradbcloud)").unwrap();
    assert_eq!((offered[0].as_str(), offered.len()), ("SOUTH1/SOUTH1A", 3));
}

#[test]
fn a_time_has_a_unit_or_counts_seconds() {
    for time in ["90", "'90'", "'90s'", "'1m 30s'", "'90 S'", "'90000ms'"] {
        let limits = parse(&format!("keepalive = {time}\n{SMALLEST}")).limits;
        assert_eq!(limits.keepalive, Duration::from_secs(90), "{time}");
    }
}

#[test]
fn an_address_has_one_spelling() {
    for (typed, canonical) in [
        (" DB_1.Example.com : 1521 ", "db_1.example.com:1521"),
        ("192.0.2.1:1521", "192.0.2.1:1521"),
        ("[2001:DB8:0::1]:1521", "[2001:db8::1]:1521"),
    ] {
        assert_eq!(typed.parse::<HostPort>().unwrap().to_string(), canonical);
    }
}

#[test]
fn the_state_dir_is_found_in_a_file_that_is_wrong_elsewhere() {
    let found = config::state_dir(b"state_dir = '/run/gate'\nwrkers = 1\n[service.\n");
    assert_eq!(found.unwrap(), Path::new("/run/gate"));
}

proptest! {
    #![proptest_config(seeded::cases(2000))]

    #[test]
    fn a_damaged_file_gives_a_table_or_a_line_of_the_file(
        at: Index,
        removed in 0..30_usize,
        added in "[\\[\\]{}=\"'.,#\n a-z0-9é]{0,4}",
    ) {
        let (mut text, at) = (EXAMPLE.to_owned(), at.index(EXAMPLE.len() - removed));
        text.replace_range(at..at + removed, &added);
        match Config::parse(text.as_bytes()) {
            Ok(config) => prop_assert!(!Table::build(&config, None).instances().is_empty()),
            Err(finding) => prop_assert!(finding.line <= Some(text.split('\n').count())),
        }
    }
}
