//! What the SQL probe makes of a database's views.

use std::time::Duration;

use serde_json::json;
use tnsgate_agent::probe::Finding;
use tnsgate_routing::config::Role;
use tnsgate_routing::report::{Load, Reading, Report};

use crate::rig::{LOGIN, OFTEN, Rig, database};
use crate::standin::StandIn;
use crate::tools::skip_unless_python;

fn watched(settings: &str, rest: &str) -> (StandIn, Rig) {
    let east = StandIn::start("east");
    let database = database("east", &[east.address], &format!("{LOGIN}\n{rest}"));
    (east, Rig::start(&format!("{OFTEN}{settings}\n{database}")))
}

#[test]
fn follows_role_and_lag_on_one_session() {
    if skip_unless_python() {
        return;
    }
    let (east, mut rig) = watched("lag_stale = '2s'", "");
    east.set(json!({"dbid": 4_000_000_000_u64, "incarnation": 9_007_199_254_740_993_u64}));
    let expected = Report {
        dbid: Some(4_000_000_000),
        incarnation: Some(9_007_199_254_740_993),
        unique_name: Some("east".into()),
        host: Some("standin".into()),
        lag: Ok(Duration::ZERO),
        ..Report::of(Role::Primary)
    };
    assert_eq!(rig.report("east1"), expected);
    east.set(json!({"open_mode": "READ ONLY"}));
    assert!(!rig.report("east1").open);
    for (word, role) in
        [("TRUE CACHE", Role::TrueCache), ("PHYSICAL STANDBY", Role::PhysicalStandby)]
    {
        east.set(json!({"role": word, "lag": 3601}));
        let Report { role: found, open, lag, .. } = rig.report("east1");
        assert_eq!((found, open, lag), (role, true, Ok(Duration::from_secs(3601))));
    }
    for (changes, cause) in [
        (json!({"lag": null}), "NULL"),
        (json!({"lag": "soon"}), "no interval"),
        (json!({"missing": ["v$dataguard_stats"]}), "v$dataguard_stats: ORA-00942"),
    ] {
        east.set(changes);
        assert!(rig.report("east1").lag.unwrap_err().contains(cause), "{cause}");
    }
    east.set(json!({"missing": [], "lag": 0, "frozen": true}));
    rig.next(|seen| match &seen.finding {
        Finding::Reading(Reading::Report(report)) => {
            report.lag.clone().err().filter(|why| why.contains("stale"))
        }
        _ => None,
    });
    east.set(json!({"role": "FAR SYNC"}));
    rig.expect_failure("east1", "FAR SYNC");
    east.set(json!({"missing": ["v$database"]}));
    rig.expect_failure("east1", "v$database: ORA-00942");
    assert_eq!(east.counts().probe_logons, 1);
}

#[test]
fn offers_only_services_that_can_serve() {
    if skip_unless_python() {
        return;
    }
    let (east, mut rig) = watched("", "");
    east.set(json!({
        "pdbs": {"2": "READ ONLY", "3": "READ WRITE", "4": "READ ONLY", "5": "MOUNTED"},
        "services": [
            {"name": "SALES", "network_name": "sales.example, East%Sales.Pool", "con_id": 3},
            {"name": "read_only", "con_id": 4}, {"name": "mounted", "con_id": 5},
            {"name": "blocked", "blocked": true}, "flagged", "unmeasured",
        ],
        "loads": {"SALES": [7.5, 2], "flagged": [1, 1, 1], "unmeasured": [1, 1, 4]},
    }));
    let report = rig.report("east1");
    let sales = ["east%sales.pool", "sales", "sales.example", "sales.pool"];
    assert_eq!(Vec::from_iter(report.services.unwrap()), [&sales[..], &["unmeasured"]].concat());
    let load = Load { goodness: 7.5, delta: 2.0 };
    assert_eq!(report.loads, sales.map(|name| (name.to_owned(), load)).into());
    assert!(report.open && report.loads_sampled.is_some());

    east.set(json!({"pdbs": {"3": "MOUNTED"}}));
    assert!(!rig.report("east1").open);
    let many = Vec::from_iter((0..450).map(|n| format!("s{n}")));
    east.set(json!({"services": many, "missing": ["v$pdbs", "v$servicemetric", "v$instance"]}));
    let report = rig.report("east1");
    assert_eq!((report.services.unwrap().len(), report.loads.len(), report.host), (450, 0, None));
}

#[test]
fn reads_goldengate() {
    if skip_unless_python() {
        return;
    }
    let (east, mut rig) = watched("", "goldengate = { heartbeat = '10s' }");
    assert!(rig.report("east1").lag.unwrap_err().contains("no incoming path"));
    east.set(json!({"gg_lag": [[2.5, 9], [1, 14]], "scn": 77, "applied": {"OGG$REP": 70}}));
    let report = rig.report("east1");
    assert_eq!((report.lag, report.current_scn), (Ok(Duration::from_secs(5)), Some(77)));
    assert_eq!(report.applied, [("ogg$rep".into(), 70)].into());
    east.set(json!({"role": "PHYSICAL STANDBY", "lag": 2}));
    assert_eq!(rig.report("east1").lag, Ok(Duration::from_secs(7)));
    east.set(json!({"gg_lag": [[1, 1], [null, 1]]}));
    assert!(rig.report("east1").lag.unwrap_err().contains("NULL"));
}
