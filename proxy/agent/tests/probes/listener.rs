//! The listener probe.

use std::collections::BTreeSet;
use std::net::TcpListener;

use tnsgate_agent::probe::Finding;
use tnsgate_loadgen::Answer;

use crate::rig::{OFTEN, Rig, database, simulated};

#[test]
fn sends_changes_and_the_first_result_of_each_configuration() {
    let listener = simulated(Answer::Accept);
    let text = OFTEN.to_owned() + &database("east", &[listener.address()], "");
    let mut rig = Rig::start(&text);
    assert_eq!(rig.listener(), Ok(()));
    assert_eq!(rig.until(|| listener.counts().pings >= 4), []);
    rig.configure(&text);
    assert_eq!(rig.listener(), Ok(()));
    assert_eq!(listener.counts().logons, 0);
    drop(listener);
    assert!(rig.listener().is_err());
}

#[test]
fn instances_share_a_ping_and_can_be_hurried() {
    let listener = simulated(Answer::Accept);
    let both = database("east", &[listener.address(); 2], "");
    let mut rig = Rig::start(&format!("probe_interval = '1h'\n{both}"));
    let told = BTreeSet::from([(); 2].map(|()| rig.next(|seen| Some(seen.instance.to_string()))));
    assert_eq!(Vec::from_iter(told), ["east1", "east2"]);
    assert_eq!(listener.counts().pings, 1);
    rig.probes.hurry("east");
    rig.until(|| listener.counts().pings == 2);
}

#[test]
fn silence_is_confirmed_before_it_is_reported() {
    let listener = simulated(Answer::Stall);
    let silent = database("east", &[listener.address()], "");
    let mut rig = Rig::start(&format!("probe_interval = '1h'\nprobe_timeout = '50ms'\n{silent}"));
    assert_eq!(rig.listener(), Err("no answer to a ping".into()));
    rig.until(|| listener.counts().connections == 2);
}

#[test]
fn a_hung_listener_delays_no_other() {
    let (hung, healthy) = (simulated(Answer::Stall), simulated(Answer::Accept));
    let both = database("east", &[hung.address(), healthy.address()], "");
    let mut rig = Rig::start(&format!("probe_interval = '10ms'\nprobe_timeout = '1h'\n{both}"));
    let seen = rig.until(|| healthy.counts().pings > 5);
    assert_eq!(Vec::from_iter(seen.iter().map(|seen| &*seen.instance)), ["east2"]);
}

#[test]
fn the_proxy_is_no_database() {
    let proxy = simulated(Answer::Accept);
    let own = format!("[[listener]]\naddress = '{}'\n[service.sales]", proxy.address());
    let by_name = format!("localhost:{}", proxy.address().port());
    let mut rig = Rig::start(&format!("[database.east]\ninstances.a = '{by_name}'\n{own}"));
    assert!(rig.listener().unwrap_err().contains("own listener"));
    assert_eq!(proxy.counts().connections, 0);
}

#[test]
fn a_plain_tcp_server_need_not_answer() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let l4 =
        "[[listener]]\naddress = '127.0.0.1:0'\nprotocol = 'tcp'\nservice = 'hub'\n[service.hub]";
    let mut rig = Rig::start(&(database("hub", &[hub.local_addr().unwrap()], "") + l4));
    assert_eq!(rig.next(|seen| Some(seen.finding.clone())), Finding::Listener(Ok(())));
}
