//! Which databases carry a service, and in what order.

use tnsgate_routing::NoRoute;

use crate::{NOW, offers, parse, select, table};

const DATABASES: &str = "
region = 'east'
[database]
far_main = { pool = 'p', region = 'west', instances = { i = 'a:1' } }
far_copy = { pool = 'p', region = 'west', role = 'physical_standby', instances = { i = 'b:1' } }
near_copy = { pool = 'p', region = 'east', role = 'physical_standby', instances = { i = 'c:1' } }
snapshot = { pool = 'p', region = 'east', role = 'snapshot_standby', instances = { i = 'd:1' } }
near_main = { pool = 'q', region = 'east', instances = { i = 'e:1' } }
other_copy = { pool = 'q', region = 'west', role = 'physical_standby', instances = { i = 'f:1' } }
[service.s]
";
const READER: &str = "role = 'physical_standby'\nlocality = 'local_only'";

fn databases(options: &str) -> Vec<String> {
    let offered = offers(&table(&format!("{DATABASES}{options}")), "(SERVICE_NAME=s)").unwrap();
    offered.iter().map(|name| name.replace("/i", "")).collect()
}

fn sorted(options: &str) -> Vec<String> {
    let mut names = databases(options);
    names.sort();
    names
}

#[test]
fn without_a_role_the_whole_pool_serves_but_for_snapshot_standbys() {
    assert_eq!(sorted("pool = 'p'"), ["far_copy", "far_main", "near_copy"]);
    assert_eq!(sorted("pool = 'p'\nrole = 'snapshot_standby'"), ["snapshot"]);
}

#[test]
fn a_role_and_a_preferred_list_both_narrow_it() {
    assert_eq!(sorted("pool = 'p'\nrole = 'primary'"), ["far_main"]);
    assert_eq!(
        sorted("preferred = ['FAR_MAIN', 'far_copy', 'far_copy']"),
        ["far_copy", "far_main"]
    );
    assert_eq!(
        sorted("preferred = ['far_main', 'far_copy']\nrole = 'physical_standby'"),
        ["far_copy"]
    );
}

#[test]
fn other_regions_and_then_the_primary_are_fallbacks() {
    let (regions, primary) = ("region_failover = true", "failover_primary = true");
    assert_eq!(databases(&format!("pool = 'p'\n{READER}\n{primary}")), ["near_copy"]);
    assert_eq!(databases(&format!("pool = 'p'\n{READER}\n{regions}")), ["near_copy", "far_copy"]);
    let both = format!("{READER}\n{regions}\n{primary}");
    assert_eq!(databases(&format!("pool = 'p'\n{both}")), ["near_copy", "far_copy", "far_main"]);
    assert_eq!(databases(&format!("pool = 'q'\n{both}")), ["other_copy", "near_main"]);
}

#[test]
fn each_service_that_runs_nowhere_is_warned_of_and_refused() {
    let text = format!("{DATABASES}pool = 'q'\n{READER}\n[service.t]\npool = 'q'\n{READER}");
    let warnings = parse(&text).warnings;
    assert!(
        matches!(&warnings[..], [s, t] if s.message.contains("`s`") && t.message.contains("`t`"))
    );
    assert_eq!(offers(&table(&text), "(SERVICE_NAME=s)"), Err(NoRoute::Unplaced));
}

#[test]
fn a_port_replaces_that_of_the_instance() {
    let table = table(&format!("{DATABASES}preferred = 'far_main'\nport = 7809"));
    let chosen = select(&table, "(CONNECT_DATA=(SERVICE_NAME=s))").unwrap().next(NOW).unwrap();
    assert_eq!(chosen.endpoint.address.to_string(), "a:7809");
}
