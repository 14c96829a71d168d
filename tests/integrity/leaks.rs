//! After many connections the proxy holds what it held before.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use socket2::SockRef;
use tnsgate_loadgen::{Database, DatabaseConfig, Target, Workload};

use crate::inspect::{flows_in_maps, resident_kb};
use crate::rig::{Rig, SERVER_PORT};
use crate::support::{PATIENCE, eventually};

const CONNECTIONS: u64 = 100_000;
/// Less than 20 bytes for each connection.
const MAX_GROWTH_KB: u64 = 1900;

pub fn nothing_leaks(rig: &mut Rig) -> Result<()> {
    let pid = rig.proxy.pid();
    let descriptors = || fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count);
    let descriptors_before = descriptors();

    // Sessions that reach the maps, and end in every way.
    let sessions = (0..60).map(|_| rig.connect()).collect::<Result<Vec<_>>>()?;
    if rig.has_sockmap() {
        eventually("idle sessions enter the sockmap", || {
            flows_in_maps(pid).is_ok_and(|flows| flows == 120)
        });
    }
    for (index, session) in sessions.into_iter().enumerate() {
        rig.by_the_path(200, || session.chat(1))?;
        let ends = [&session.client, &session.server];
        ends.get(index % 3)
            .map(|end| SockRef::from(&end.socket).set_linger(Some(Duration::ZERO)))
            .transpose()?;
    }

    tnsgate_loadgen::stop_listening(&rig.listener)?;
    let config = DatabaseConfig { plain_tcp: rig.path.plain, ..DatabaseConfig::named("d") };
    let _database =
        rig.net.server.run(|| Database::start(rig.net.server_address(SERVER_PORT), config))??;
    for namespace in rig.net.namespaces() {
        // One pair of addresses has too few ports for this many waiting connections.
        namespace.sysctl("net.ipv4.tcp_max_tw_buckets", "2000")?;
    }
    let address = rig.net.proxy_address(1521);
    let target =
        if rig.path.plain { Target::plain_tcp(address) } else { Target::service(address, "s") };
    let storm = |connections| -> Result<u64> {
        let workload = Workload { verify: true, ..Workload::storm(target.clone(), connections) };
        let report = rig.net.client.run(|| workload.run())??;
        ensure!(report.databases.get("d") == Some(&connections), "{report:?}");
        rig.proxy.wait_for_status(PATIENCE, |status| {
            status["instances"][0]["sessions"] == 0 && status["handshakes"] == 0
        })?;
        resident_kb(pid)
    };
    let warm = storm(CONNECTIONS / 10)?;
    let after = storm(CONNECTIONS)?;

    ensure!(after <= warm + MAX_GROWTH_KB, "memory grew from {warm} kB to {after} kB");
    eventually("every descriptor is closed", || descriptors() <= descriptors_before);
    ensure!(flows_in_maps(pid)? == 0, "map entries are left");
    ensure!(
        rig.count("sessions", "user")? + rig.count("sessions", "sockmap")? == 0,
        "sessions are left"
    );
    Ok(())
}
