//! What the DBA can ask, with and without an agent.

use serde_json::{Value, json};

use crate::simulated::{Simulated, standby};
use crate::site::{Site, assert_says};

/// Those fields of each element.
fn columns(rows: &Value, keys: &[&str]) -> Value {
    let row = |row: &Value| keys.iter().map(|key| row[key].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn reports_show_the_file_without_an_agent_and_the_probes_with_one() {
    let (east, [west, north]) =
        (Simulated::primary("east"), ["west", "north"].map(Simulated::standby));
    west.report(standby(3));
    north.report(standby(3600));
    let mut site = Site::without_agent(&format!(
        "{east}{west}{north}[service.reports]\nrole = 'physical_standby'\nlag = '15s'"
    ));
    let session = site.session_on("reports", "west");
    assert_says(site.run("services"), "no agent answers");
    assert_says(site.failure("stop service reports"), "no agent answers");
    assert_eq!(site.json("databases")["source"], "proxy");
    assert_says(site.run("explain reports"), "the next connection goes to north");

    site.start_agent();
    let services = site.json("services");
    assert_eq!(
        columns(&services["services"], &["name", "state", "sessions", "instance_count"]),
        json!([["reports", "started", 1, 1]])
    );
    assert_eq!(
        columns(&site.json("databases")["databases"], &["name", "role", "lag_seconds", "sessions"]),
        json!([
            ["east", "primary", null, 0],
            ["west", "physical_standby", 3.0, 1],
            ["north", "physical_standby", 3600.0, 0],
        ])
    );
    assert_eq!(
        columns(&site.json("sessions --list")["list"], &["service", "instance", "client"]),
        json!([["reports", "west", session.local_address().unwrap()]])
    );
    assert_eq!(site.json("sessions --database north")["total"], 0);
    let verdicts = site.json("explain reports")["instances"].take();
    assert_eq!(
        columns(&verdicts, &["database", "standing"]),
        json!([["west", "chosen"], ["east", "unplaced"], ["north", "unplaced"]])
    );
    assert_says(verdicts[1]["reason"].to_string(), "primary");
    assert_says(verdicts[2]["reason"].to_string(), "lag");

    west.report(json!({"role": "nonsense"}));
    site.await_placement("reports", &[]);
    let databases = site.json("databases");
    assert_eq!(
        columns(&databases["databases"], &["role", "role_source", "lag_seconds"])[1],
        json!(["physical_standby", "stored", null])
    );
    assert_says(databases["alarms"].to_string(), "the probe of west/west fails");
}
