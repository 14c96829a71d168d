//! The proxy as a whole: start, reload, status.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use arc_swap::ArcSwap;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tnsgate_control::{InstanceStatus, Status, Traffic};
use tnsgate_daemon::Log;
use tnsgate_routing::config::{FastPath, Io, Listener, Process};
use tnsgate_routing::trust::Host;
use tnsgate_routing::{Config, HostPort, Table};

use crate::link::event_loop::EventLoop;
use crate::listen::Door;
use crate::relay::Policy;
use crate::shared::Shared;
use crate::worker::Handle;
use crate::{fast_path, health};

const URING_REMEDY: &str =
    "it needs Linux 5.6, kernel.io_uring_disabled = 0, and no seccomp filter against it";

/// Lives on a tokio `LocalSet`, where it does its upkeep. Dropping it resets every session.
pub struct Proxy {
    shared: Arc<Shared>,
    process: Process,
    io: Io,
    fast_path: FastPath,
    workers: Vec<Handle>,
    doors: Vec<Door>,
    /// For `status`; the caller knows of errors that never get this far.
    pub reload_error: Option<String>,
}

impl Proxy {
    pub async fn start(config: &Config, connections: Log, notices: Log) -> Result<Self> {
        let process = config.process.clone();
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors)?;
        let count = process
            .workers
            .map_or_else(|| std::thread::available_parallelism().map(usize::from), Ok)?;
        let sockmaps = fast_path::load(process.fast_path, count, descriptors, &notices)?;
        let shared = Arc::new(Shared {
            table: ArcSwap::from_pointee(Table::build(config, None)),
            host: ArcSwap::default(),
            resolver: Default::default(),
            connections,
            notices,
            started: Instant::now(),
        });

        let (io, workers) = spawn_workers(process.io, count, &shared).await?;
        let fast_path = if sockmaps.is_empty() { FastPath::Off } else { FastPath::Sockmap };
        let policy =
            if process.fast_path == FastPath::Auto { Policy::WhileCheaper } else { Policy::Always };
        for (worker, sockmap) in workers.iter().zip(sockmaps) {
            worker.offload(sockmap, policy).await;
        }
        let mut proxy =
            Self { shared, process, io, fast_path, workers, doors: Vec::new(), reload_error: None };
        proxy.put_in_force(config, proxy.shared.table.load_full()).await?;
        tokio::task::spawn_local(health::maintain(proxy.shared.clone()));
        Ok(proxy)
    }

    /// Open sessions go on as they are. After an error nothing has changed.
    pub async fn reload(&mut self, config: &Config) -> Result<()> {
        let table = Table::build(config, Some(&self.shared.table.load()));
        self.put_in_force(config, table.into()).await?;
        let (old, new) = (&self.process, &config.process);
        for (key, changed) in [
            ("state_dir", old.state_dir != new.state_dir),
            ("fast_path", old.fast_path != new.fast_path),
            ("io", old.io != new.io),
            ("workers", old.workers != new.workers),
        ] {
            if changed {
                self.shared
                    .notices
                    .say(format_args!("`{key}` keeps its old value until a restart"));
            }
        }
        Ok(())
    }

    async fn put_in_force(&mut self, config: &Config, table: Arc<Table>) -> Result<()> {
        health::resolve_new(&self.shared, &table).await;
        let mut old = self.doors.clone();
        let mut doors = Vec::new();
        for listener in &config.listeners {
            doors.push(
                match old.iter().position(|door| door.settings.address == listener.address) {
                    Some(index) => Door { settings: listener.clone().into(), ..old.remove(index) },
                    None => self
                        .open_door(listener, config)
                        .await
                        .with_context(|| format!("cannot listen on {}", listener.address))?,
                },
            );
        }
        doors.iter().try_for_each(|door| door.listen(config.limits.keepalive))?;

        let host = Host {
            addresses: health::interface_addresses()?,
            listeners: doors.iter().map(|door| door.address).collect(),
        };
        self.shared.host.store(host.into());
        self.shared.table.store(table);
        for (index, worker) in self.workers.iter().enumerate() {
            worker
                .listen(
                    doors
                        .iter()
                        .map(|door| (door.sockets[index].clone(), door.settings.clone()))
                        .collect(),
                )
                .await;
        }
        self.doors = doors;
        Ok(())
    }

    async fn open_door(&self, listener: &Listener, config: &Config) -> Result<Door> {
        let addresses = self.shared.resolver.fresh(&listener.address).await?;
        // A name with both kinds of address more often means the IPv4 one.
        let address = addresses
            .into_iter()
            .min_by_key(|address| address.is_ipv6())
            .context("the name has no address")?;
        let replacing =
            self.doors.iter().any(|door| HostPort::from(door.address).overlaps(&address.into()));
        let door =
            Door::bind(listener, address, self.workers.len(), replacing).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::AddrInUse => anyhow!(
                        "the address is in use; `ss -ltnp sport = :{}` shows by whom",
                        address.port()
                    ),
                    io::ErrorKind::AddrNotAvailable => {
                        anyhow!("this host has no such address; 0.0.0.0 listens on all")
                    }
                    _ => error.into(),
                }
            })?;
        // At once, so that the next listener cannot claim the same port.
        door.listen(config.limits.keepalive)?;
        Ok(door)
    }

    pub async fn status(&self) -> Status {
        let mut traffic = Traffic::default();
        for worker in &self.workers {
            traffic += worker.traffic().await;
        }
        let table = self.shared.table.load();
        let instances = table.instances().iter().map(|candidate| InstanceStatus {
            database: candidate.instance.database.clone(),
            name: candidate.instance.name.clone(),
            address: candidate.endpoint.address.to_string(),
            role: candidate.role.to_string(),
            up: candidate.endpoint.is_up(),
            sessions: candidate.instance.sessions(),
        });
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_seconds: self.shared.uptime().as_secs(),
            workers: self.workers.len(),
            io: self.io.to_string(),
            fast_path: self.fast_path.to_string(),
            table_version: table.version,
            agent: None,
            table_error: None,
            reload_error: self.reload_error.clone(),
            listeners: self.doors.iter().map(|door| door.address).collect(),
            traffic,
            log_lines_dropped: self.shared.connections.dropped(),
            instances: instances.collect(),
        }
    }
}

async fn spawn_workers(
    setting: Io,
    count: usize,
    shared: &Arc<Shared>,
) -> Result<(Io, Vec<Handle>)> {
    async fn spawn(
        event_loop: EventLoop,
        count: usize,
        shared: &Arc<Shared>,
    ) -> io::Result<Vec<Handle>> {
        let mut workers = Vec::new();
        for index in 0..count {
            workers.push(Handle::spawn(event_loop, index, shared.clone()).await?);
        }
        Ok(workers)
    }

    if setting != Io::Epoll {
        match spawn(EventLoop::Uring, count, shared).await {
            Ok(workers) => return Ok((Io::Uring, workers)),
            Err(error) if setting == Io::Auto => shared
                .notices
                .say(format_args!("using epoll, without io_uring ({URING_REMEDY}): {error}")),
            Err(error) => {
                return Err(error).context(format!(
                    "io = \"uring\" cannot work ({URING_REMEDY}; or set io = \"auto\")"
                ));
            }
        }
    }
    Ok((
        Io::Epoll,
        spawn(EventLoop::Epoll, count, shared).await.context("cannot start the workers")?,
    ))
}
