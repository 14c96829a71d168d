//! Takes one sample, with a new server and a new proxy so that nothing carries over.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use tempfile::TempDir;
use tnsgate_loadgen::netns::Topology;
use tnsgate_loadgen::process::{Process, memory_bytes};
use tnsgate_loadgen::{Client, Event, Launch, Proxy, Report, Target, Workload};

use super::Trial;
use super::contender::{Kind, SERVICE};
use super::machine::{CpuReading, Machine};
use super::peers::Duty;
use super::row::{Row, Sizing};
use super::summary::{Sample, Speed};
use crate::status::Status;

const PORT: u16 = 1521;
const TIME_TO_START: Duration = Duration::from_secs(10);
const TIME_TO_HAND_OFF: Duration = Duration::from_secs(3);

pub struct Rig<'m> {
    machine: &'m Machine,
    sizing: Sizing,
    topology: Topology,
    directory: TempDir,
}

/// A contender at work.
enum Middle {
    Nothing,
    Peer(Process),
    Tnsgate { proxy: Proxy, insists_on_sockmap: bool },
}

impl<'m> Rig<'m> {
    pub fn new(machine: &'m Machine, sizing: Sizing) -> anyhow::Result<Self> {
        let topology = Topology::new()?;
        for namespace in topology.namespaces() {
            // With TIME_WAIT the connect row would measure the search for a free port, and each
            // sample would leave a worse search to the next.
            namespace.sysctl("net.ipv4.tcp_max_tw_buckets", "0")?;
            namespace.sysctl("net.ipv4.ip_local_port_range", "9000 65501")?;
            namespace.sysctl("net.ipv4.tcp_max_syn_backlog", "8192")?;
            namespace.sysctl("net.ipv4.tcp_no_metrics_save", "1")?;
        }
        let directory = tempfile::Builder::new().prefix("tnsgate-compare-").tempdir()?;
        Ok(Self { machine, sizing, topology, directory })
    }

    pub fn sample(&self, trial: Trial<'_>) -> anyhow::Result<Sample> {
        let Trial { round, pinning, row, contender } = trial;
        let cpus = self.machine.confine(pinning)?;
        // Client and server get half the machine each; a proxy may use all of it.
        let threads = (cpus / 2).max(1);
        let (server, listen) =
            (self.topology.server_address(PORT), self.topology.proxy_address(PORT));
        let target = Target::service(if contender.is_a_proxy() { listen } else { server }, SERVICE);
        let workload = Workload { threads, ..row.workload(target, self.sizing) };

        let _database = self.start_database(server, threads)?;
        let duty = Duty { listen, server, workers: cpus, sessions: workload.concurrency, row };
        let middle = self.start_middle(&contender.kind, duty)?;
        let mut sample = Sample::new(round, pinning, row, &contender.name);
        if row == Row::Idle {
            self.measure_memory(&workload, &middle, &mut sample)?;
        } else {
            self.measure_speed(&workload, &middle, &mut sample)?;
        }
        Ok(sample)
    }

    fn measure_speed(
        &self,
        workload: &Workload,
        middle: &Middle,
        sample: &mut Sample,
    ) -> anyhow::Result<()> {
        let is_small = matches!(sample.row, Row::SmallAlone | Row::Small);
        let open = || {
            if is_small {
                middle.await_hand_off(workload.concurrency);
            }
            Ok((middle.status()?, CpuReading::now()?))
        };
        let close = || Ok((CpuReading::now()?, middle.status()?));
        let (report, (status_before, cpu_before), (cpu_after, status_after)) =
            self.run(workload, open, close)?;
        ensure!(report.operations > 0, "no operation completed");
        sample.speed = Some(Speed {
            cpu_us: cpu_after.busy_cpus_since(cpu_before) * 1e6 / report.operations_per_second,
            p50_us: report.latency_us.p50,
            p99_us: report.latency_us.p99,
            operations_per_second: report.operations_per_second,
        });
        if let Some((before, after)) = status_before.zip(status_after) {
            sample.sockmap_share = Some(sockmap_share_of_bytes(&before, &after));
        }
        Ok(())
    }

    fn measure_memory(
        &self,
        workload: &Workload,
        middle: &Middle,
        sample: &mut Sample,
    ) -> anyhow::Result<()> {
        let pid = middle.pid().context("there is no proxy to measure")?;
        let before = memory_bytes(pid)?;
        let (_, (), (after, status)) =
            self.run(workload, || Ok(()), || Ok((memory_bytes(pid)?, middle.status()?)))?;
        let sessions = workload.concurrency as f64;
        sample.bytes_per_session = Some((after as f64 - before as f64) / sessions);
        sample.sockmap_share = status.map(|status| status.sessions.sockmap() as f64 / sessions);
        Ok(())
    }

    /// Runs the workload, taking a reading at each edge of its window.
    fn run<A: Send, B: Send>(
        &self,
        workload: &Workload,
        at_opening: impl Fn() -> anyhow::Result<A> + Sync,
        at_close: impl Fn() -> anyhow::Result<B> + Sync,
    ) -> anyhow::Result<(Report, A, B)> {
        let (mut first, mut last) = (None, None);
        let report = self.topology.client.run(|| {
            workload.run_observed(|event| match event {
                Event::Opening => first = Some(at_opening()),
                Event::Closed => last = Some(at_close()),
                Event::Progress { .. } => {}
            })
        })??;
        ensure!(report.is_clean(), "failures: {}", report.describe_failures());
        let (first, last) = first.zip(last).context("the window never opened")?;
        Ok((report, first?, last?))
    }

    /// In a process of its own, so that the direct path too pays for switching address spaces.
    fn start_database(&self, address: SocketAddr, threads: usize) -> anyhow::Result<Process> {
        // Unlike this program's path, the link survives a rebuild during the run.
        let mut command = self.topology.server.command("/proc/self/exe");
        command.args(["db", "--listen", &address.to_string(), "--threads", &threads.to_string()]);
        self.start_serving("the database", command, address)
    }

    fn start_middle(&self, kind: &Kind, duty: Duty) -> anyhow::Result<Middle> {
        let namespace = &self.topology.proxy;
        Ok(match kind {
            Kind::Direct => Middle::Nothing,
            Kind::Peer(peer) => {
                let command = peer.command(duty, namespace, self.directory.path())?;
                Middle::Peer(self.start_serving("the peer", command, duty.listen)?)
            }
            Kind::Tnsgate(build) => {
                let config = build.config(duty.listen, duty.server, duty.workers);
                let environment: Vec<_> =
                    build.environment.iter().map(|(key, value)| (&**key, &**value)).collect();
                let launch = Launch {
                    namespace: Some(namespace),
                    environment: &environment,
                    ..Launch::new(&build.binary, &config)
                };
                let proxy = launch.start()?;
                self.probe(duty.listen)?;
                Middle::Tnsgate { insists_on_sockmap: build.fast_path == "sockmap", proxy }
            }
        })
    }

    fn start_serving(
        &self,
        what: &str,
        mut command: Command,
        address: SocketAddr,
    ) -> anyhow::Result<Process> {
        let log = tempfile::NamedTempFile::new_in(&self.directory)?;
        command.stdout(Stdio::null()).stderr(File::create(&log)?);
        let mut process = Process::spawn(&mut command)?;
        process.wait_until_ready(TIME_TO_START, || self.probe(address)).with_context(|| {
            format!("{what} did not start: {}", fs::read_to_string(&log).unwrap_or_default().trim())
        })?;
        Ok(process)
    }

    /// One verified session, from the client's namespace.
    fn probe(&self, address: SocketAddr) -> anyhow::Result<()> {
        Ok(self.topology.client.run(|| {
            let target = Target::service(address, SERVICE);
            let mut client = Client::connect_within(&target, Duration::from_secs(2))?;
            client.database()?;
            client.close()
        })??)
    }
}

impl Middle {
    fn pid(&self) -> Option<u32> {
        match self {
            Self::Nothing => None,
            Self::Peer(process) => Some(process.pid()),
            Self::Tnsgate { proxy, .. } => Some(proxy.pid()),
        }
    }

    fn status(&self) -> anyhow::Result<Option<Status>> {
        let Self::Tnsgate { proxy, .. } = self else { return Ok(None) };
        Status::of(proxy).map(Some)
    }

    /// If the sessions never move, the sample's share of bytes says so.
    fn await_hand_off(&self, sessions: usize) {
        if let Self::Tnsgate { proxy, insists_on_sockmap: true, .. } = self {
            let _ = proxy.wait_for_status(TIME_TO_HAND_OFF, |status| {
                Status::parse(status).is_ok_and(|now| now.sessions.sockmap() >= sessions as u64)
            });
        }
    }
}

fn sockmap_share_of_bytes(before: &Status, after: &Status) -> f64 {
    let on_sockmap = after.bytes.sockmap().saturating_sub(before.bytes.sockmap());
    let in_all = after.bytes.total().saturating_sub(before.bytes.total());
    on_sockmap as f64 / in_all.max(1) as f64
}
