//! Either daemon starts first, reloads, restarts or finds its stored state damaged.

use std::fs;
use std::process::Command;

use tnsgate_loadgen::Agent;
use tnsgate_loadgen::process::Signal;

use crate::gate::noticed;
use crate::simulated::{Simulated, assert_cut, assert_open, primary, standby};
use crate::site::{Running, Site, assert_says, file};
use crate::support::eventually;

/// The databases have switched over since the file was written.
fn switched() -> ([Simulated; 2], String) {
    let (east, west) = (Simulated::primary("east"), Simulated::standby("west"));
    east.report(standby(0));
    west.report(primary());
    let text = format!(
        "{east}{west}[service]
        sales = {{ role = 'primary' }}
        reports = {{ role = 'physical_standby', lag = '15s', failover_primary = true }}
        "
    );
    ([east, west], text)
}

#[test]
fn the_agent_may_start_first_and_take_orders() {
    let (_databases, text) = switched();
    let mut site = Site::without_agent(&text);
    assert_eq!(site.reached("sales").unwrap(), "east");
    site.proxy.stop().unwrap();
    site.agent = Some(Agent::spawn(&site.proxy).unwrap());
    site.await_notice("no proxy takes tables");
    assert_says(site.run("stop service reports"), "will apply when the proxy takes it");
    assert_eq!(site.json("explain sales")["source"], "agent");

    site.proxy.restart().unwrap();
    site.await_placement("sales", &["west"]);
    assert_eq!(site.placement("reports"), [""; 0]);
}

#[test]
fn the_proxy_keeps_its_table_without_the_agent_but_not_its_trust_in_the_lag() {
    let (_databases, text) = switched();
    let mut site = Site::start(&text);
    site.kill_agent();
    eventually("the table is stored", || site.proxy.state_dir().join("table.json").exists());
    site.proxy.signal(Signal::SIGKILL).unwrap();
    site.proxy.restart().unwrap();
    assert_eq!(site.reached("sales").unwrap(), "west");
    let mut reader = site.session_on("reports", "east");

    site.proxy.reload(&file(&format!("agent_grace = '1s'\n{text}"))).unwrap();
    noticed(&site.proxy, "ALARM: the agent is silent");
    assert_open([&mut reader]);
    assert_eq!(site.reached("reports").unwrap(), "west");
    assert_says(site.run("explain reports"), "lag is unknown");
    // A restart begins no new grace.
    site.proxy.restart().unwrap();
    assert_eq!(site.placement("reports"), ["west"]);
    assert_eq!(site.reached("sales").unwrap(), "west");

    site.start_agent();
    site.await_placement("reports", &["east"]);
}

#[test]
fn damaged_state_is_reported_and_kept() {
    const DAMAGED: &str = r#"{"format": 1, "databases": {"ea"#;
    let (_databases, text) = switched();
    let mut site = Site::without_agent(&text);
    let state_dir = site.proxy.state_dir();
    for name in ["agent.json", "table.json"] {
        fs::write(state_dir.join(name), DAMAGED).unwrap();
    }
    let complaint = format!("{:#}", Agent::start(&site.proxy).unwrap_err());
    assert_says(complaint, "agent.json is unusable");
    assert_eq!(fs::read_to_string(state_dir.join("agent.json")).unwrap(), DAMAGED);

    site.proxy.restart().unwrap();
    noticed(&site.proxy, "table.json is unusable");
    assert_says(site.run("status"), "table.json is unusable");
    assert_eq!(site.reached("sales").unwrap(), "east");

    fs::remove_file(state_dir.join("agent.json")).unwrap();
    site.start_agent();
    site.restart_both();
    assert_eq!(site.reached("sales").unwrap(), "west");
    let files = fs::read_dir(state_dir).unwrap().map(|entry| entry.unwrap().path());
    let kept = files.filter(|path| path.to_string_lossy().contains("table.json.bad"));
    assert_eq!(Vec::from_iter(kept.flat_map(fs::read_to_string)), [DAMAGED]);
}

#[test]
fn a_reload_of_the_proxy_reloads_the_agent_and_keeps_sessions_and_orders() {
    let (_databases, text) = switched();
    let site = Site::start(&text);
    let mut writer = site.session_on("sales", "west");
    site.run("stop service reports");

    let north = Simulated::standby("north");
    let grown = format!("{text}audit = {{ role = 'physical_standby', lag = '15s' }}\n{north}");
    site.proxy.reload(&file(&grown)).unwrap();
    site.await_notice("reloaded");
    site.await_placement("audit", &["east", "north"]);
    north.report(standby(3600));
    site.await_placement("audit", &["east"]);
    assert_eq!(site.placement("reports"), [""; 0]);
    assert_open([&mut writer]);
}

#[test]
fn a_second_agent_is_refused() {
    let (_databases, text) = switched();
    let site = Site::start(&text);
    let mut second = Command::new(site.proxy.binary().with_file_name("tnsgate-agent"));
    second.arg("--config").arg(site.proxy.config_path());
    assert_says(Running::start(second).fails(), "another agent is using");
    assert_eq!(site.json("databases")["source"], "agent");
}

#[test]
fn a_switchover_while_the_agent_is_away_cuts_when_it_returns() {
    let ([east, west], text) = switched();
    let mut site = Site::start(&text);
    let (writer, mut reader) =
        (site.session_on("sales", "west"), site.session_on("reports", "east"));
    assert!(site.agent.take().unwrap().stop().unwrap().success());
    east.report(primary());
    west.report(standby(0));
    site.start_agent();
    assert_cut(writer);
    // Its service may fall back on a primary.
    assert_open([&mut reader]);
    assert_eq!(site.reached("sales").unwrap(), "east");
}

#[test]
fn a_mistake_in_the_file_stops_neither_daemon() {
    let ([east, west], text) = switched();
    let site = Site::start(&text);
    site.proxy.reload(&file(&format!("{text}audit = {{ rloe = 'primary' }}"))).unwrap();
    site.agent.as_ref().unwrap().signal(Signal::SIGHUP).unwrap();
    noticed(&site.proxy, "not reloaded");
    site.await_notice("not reloaded");
    west.report(standby(0));
    east.report(primary());
    site.await_placement("sales", &["east"]);
    site.run("stop service sales --wait");
}

#[test]
fn writers_that_a_proxy_without_its_table_sent_astray_are_cut() {
    let (_databases, text) = switched();
    let mut site = Site::start(&text);
    site.run("stop service reports");
    assert!(site.agent.take().unwrap().stop().unwrap().success());
    site.proxy.stop().unwrap();
    fs::remove_file(site.proxy.state_dir().join("table.json")).unwrap();
    site.proxy.restart().unwrap();
    let (writer, mut reader) =
        (site.session_on("sales", "east"), site.session_on("reports", "west"));
    site.start_agent();
    assert_cut(writer);
    assert_open([&mut reader]);
}
