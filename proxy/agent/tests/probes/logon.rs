//! How the SQL probe gets its session, and keeps it.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;
use tnsgate_agent::probe::Finding;
use tnsgate_loadgen::Answer;
use tnsgate_routing::report::Reading;

use crate::rig::{LOGIN, OFTEN, Rig, database, simulated};
use crate::standin::StandIn;
use crate::tools::skip_unless_python;

#[test]
fn the_session_outlives_the_listener_and_a_reload() {
    if skip_unless_python() {
        return;
    }
    let east = StandIn::start("east");
    let text = OFTEN.to_owned() + &database("east", &[east.address], LOGIN);
    let mut rig = Rig::start(&text);
    rig.report("east1");
    east.set(json!({"listening": false}));
    while rig.listener().is_ok() {}
    rig.configure(&text);
    rig.report("east1");
    east.set(json!({"listening": true}));
    while rig.listener().is_err() {}
    assert_eq!(east.counts().probe_logons, 1);

    east.set(json!({"drop": "probe"}));
    let seen = rig.until(|| east.counts().probe_logons == 2);
    assert!(!seen.iter().any(|seen| matches!(seen.finding, Finding::Reading(Reading::Failed(_)))));
    rig.configure(&database("east", &[east.address], ""));
    rig.until(|| east.counts().probe_sessions == 0);
}

#[test]
fn only_certain_evidence_closes_an_instance() {
    if skip_unless_python() {
        return;
    }
    let east = StandIn::start_with("east", json!({"refuse": 12514}));
    let as_sysdg = LOGIN.replace(" }", ", privilege = 'sysdg' }");
    let mut rig = Rig::start(&(OFTEN.to_owned() + &database("east", &[east.address], &as_sysdg)));
    rig.expect_failure("east1", "ORA-12514");
    east.set(json!({"refuse": null, "logon_error": 1033}));
    rig.expect_closed("east1", "ORA-01033");
    east.set(json!({"logon_error": null}));
    rig.report("east1");
    east.set(json!({"refuse": 12514, "drop": "probe"}));
    rig.expect_closed("east1", "ORA-12514");
    east.set(json!({"listening": false}));
    rig.expect_failure("east1", "Connection refused");
}

#[test]
fn a_cluster_does_not_lock_the_account() {
    if skip_unless_python() {
        return;
    }
    let east = StandIn::start_with("east", json!({"password": "new"}));
    let text = format!("probe_timeout = '20s'\n{}", database("east", &[east.address; 16], LOGIN));
    let mut rig = Rig::start(&text);
    for instance in ["east16", "east1", "east9"] {
        rig.configure(&text);
        rig.probes.hurry("east");
        rig.expect_failure(instance, "ORA-01017");
    }
    let failed = east.counts().failed_logons;
    assert!((1..=6).contains(&failed), "{failed}");
    rig.write("probe.pw", "new\n");
    rig.until(|| east.counts().probe_sessions == 16);
}

#[test]
fn an_expired_password_fails_only_its_own_database() {
    if skip_unless_python() {
        return;
    }
    let (east, west) =
        (StandIn::start_with("east", json!({"expired": true})), StandIn::start("west"));
    let text = OFTEN.to_owned() + &database("east", &[east.address], LOGIN);
    let mut rig = Rig::start(&text);
    for _ in 0..3 {
        rig.expect_failure("east1", "ORA-28001");
    }
    assert_eq!(east.counts().failed_logons, 1);
    rig.configure(&(text + &database("west", &[west.address], LOGIN)));
    rig.report("west1");
    rig.write("probe.pw", "\n");
    rig.expect_failure("east1", "probe.pw: it is empty");
}

#[test]
fn a_hung_database_fails_and_recovers() {
    if skip_unless_python() {
        return;
    }
    let (east, west) = (StandIn::start("east"), StandIn::start("west"));
    let both = database("east", &[east.address], LOGIN) + &database("west", &[west.address], LOGIN);
    let mut rig = Rig::start(&format!("probe_interval = '40ms'\nprobe_timeout = '300ms'\n{both}"));
    let reported =
        |rig: &mut Rig, instance| while !matches!(rig.reading(instance), Reading::Report(_)) {};
    reported(&mut rig, "east1");
    east.set(json!({"hang": true}));
    for _ in 0..6 {
        rig.next(|seen| match &seen.finding {
            Finding::Reading(Reading::Failed(why)) if &*seen.instance == "east1" => {
                (why == "no answer within 300ms").then_some(())
            }
            _ => None,
        });
    }
    reported(&mut rig, "west1");
    east.set(json!({"hang": false}));
    reported(&mut rig, "east1");
    rig.until(|| east.counts().probe_sessions == 1);
}

#[test]
fn a_redirect_pins_an_instance_or_stands_for_the_cluster() {
    if skip_unless_python() {
        return;
    }
    let node = StandIn::start_with("node", json!({"services": ["sales"]}));
    let (scan, other) =
        (simulated(Answer::Redirect(node.address)), simulated(Answer::Refuse(12514)));
    let mut rig = Rig::start(&(OFTEN.to_owned() + &database("east", &[scan.address()], LOGIN)));
    node.set(json!({"missing": ["v$active_services"]}));
    let report = rig.report("east1");
    assert_eq!((report.host, report.services), (None, Some(["sales".into()].into())));
    assert!(!scan.last_descriptor().unwrap().contains("INSTANCE_NAME"));

    let nodes = database("east", &[scan.address(), other.address()], LOGIN);
    rig.configure(&(OFTEN.to_owned() + &nodes));
    assert_eq!(rig.report("east1").host.as_deref(), Some("standin"));
    let pinned = |text: String| text.contains("(INSTANCE_NAME=east1)");
    assert!(scan.last_descriptor().is_some_and(pinned));
}

#[test]
fn required_native_encryption_is_explained() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut rig = Rig::start(&database("east", &[listener.local_addr().unwrap()], LOGIN));
    let mut accept = tnsgate_tns::accept();
    accept[22] = 0x10;
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.write_all(&accept).and_then(|()| client.read_to_end(&mut Vec::new()));
        }
    });
    rig.expect_failure("east1", "native encryption");
}
