//! The namespaces. Without root this test is skipped, unless `CI` is set.
#![cfg(test)]

use std::fs;
use std::path::Path;

use tnsgate_loadgen::netns::{CLIENT_IP, Topology};
use tnsgate_loadgen::process::Process;
use tnsgate_loadgen::{Client, Database, DatabaseConfig, Target};

#[test]
fn a_topology_forwards_has_no_way_out_and_is_removed() {
    if !nix::unistd::geteuid().is_root() && std::env::var_os("CI").is_none() {
        return eprintln!("skipped: needs root");
    }
    let topology = Topology::new().unwrap();
    let start = || Database::start(topology.server_address(0), DatabaseConfig::named("far"));
    let database = topology.server.run(start).unwrap().unwrap();
    let target = Target::service(database.address(), "sales");
    let mut client = topology.client.run(|| Client::connect(&target)).unwrap().unwrap();
    assert_eq!(client.database().unwrap(), "far");
    assert_eq!(client.local_address().unwrap().ip(), CLIENT_IP);

    let sleeper = Process::spawn(topology.proxy.command("sleep").arg("60")).unwrap();
    let pid = sleeper.pid();
    let inside = topology.proxy.run(|| fs::read_link("/proc/thread-self/ns/net")).unwrap();
    assert_eq!(fs::read_link(format!("/proc/{pid}/ns/net")).unwrap(), inside.unwrap());
    drop(sleeper);
    assert!(!Path::new(&format!("/proc/{pid}")).exists());

    for namespace in topology.namespaces() {
        assert_eq!(namespace.execute("ip", &["route", "show", "default"]).unwrap(), "");
    }
    let paths = topology.namespaces().map(|each| Path::new("/var/run/netns").join(each.name()));
    assert!(paths.iter().all(|path| path.exists()));
    drop(topology);
    assert!(!paths.iter().any(|path| path.exists()));
}
