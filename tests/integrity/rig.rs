//! A proxy between a client's namespace and a server's, with the test holding both ends.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tnsgate_loadgen::Proxy;
use tnsgate_loadgen::netns::{Namespace, SERVER_IP, Topology};
use tnsgate_tns::Connect;

use crate::stream::{End, transfer};
use crate::support::{PATIENCE, TNSGATE, eventually};

pub const SERVER_PORT: u16 = 1521;

#[derive(Clone, Copy)]
pub struct Path {
    pub io: &'static str,
    pub fast_path: &'static str,
    /// A plain TCP listener, not Oracle Net.
    pub plain: bool,
}

pub struct Rig {
    pub path: Path,
    pub proxy: Proxy,
    pub listener: TcpListener,
    pub net: Topology,
}

pub struct Session {
    pub client: End,
    pub server: End,
    address: SocketAddr,
}

impl Rig {
    pub fn new(path: Path) -> Result<Self> {
        let net = Topology::new()?;
        let listener = net.server.run(|| TcpListener::bind((SERVER_IP, SERVER_PORT)))??;
        let proxy = Proxy::start_in(&net.proxy, TNSGATE, &Self::config(path, ""))?;
        let status = proxy.status()?;
        ensure!(path.io == "auto" || status["io"] == path.io, "{status}");
        ensure!((status["fast_path"] == "off") == (path.fast_path == "off"), "{}", proxy.notices());
        Ok(Self { path, proxy, listener, net })
    }

    pub fn config(Path { io, fast_path, plain }: Path, settings: &str) -> String {
        let protocol = if plain { "tcp" } else { "tns" };
        format!(
            r#"{settings}
            io = "{io}"
            fast_path = "{fast_path}"
            workers = 2
            listener = [{{ address = "0.0.0.0:1521", protocol = "{protocol}", service = "s" }}]
            database.d.instances.i = "{SERVER_IP}:{SERVER_PORT}"
            service.s = {{}}
            "#
        )
    }

    pub fn has_sockmap(&self) -> bool {
        self.path.fast_path != "off"
    }

    /// A session that has just logged on, and so is in user space.
    pub fn connect(&self) -> Result<Session> {
        let address = self.net.proxy_address(1521);
        let mut client = self.net.client.run(|| TcpStream::connect(address))??;
        let mut connect = Connect::new("(CONNECT_DATA=(SERVICE_NAME=s))")?.encode(false);
        if !self.path.plain {
            client.write_all(&connect)?;
        }
        let (mut server, _) = self.listener.accept()?;
        for socket in [&client, &server] {
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(PATIENCE))?;
            socket.set_write_timeout(Some(PATIENCE))?;
        }
        if !self.path.plain {
            let mut accept = tnsgate_tns::accept();
            server.read_exact(&mut connect)?;
            server.write_all(&accept)?;
            client.read_exact(&mut accept)?;
        }
        let address = client.local_addr()?;
        let (client, server) = End::pair(client, server);
        Ok(Session { client, server, address })
    }

    /// A session that is on the path under test, in both directions.
    pub fn session(&self) -> Result<Session> {
        let session = self.connect()?;
        self.settle(&session)?;
        Ok(session)
    }

    /// Makes small round trips until user space no longer sees them.
    pub fn settle(&self, session: &Session) -> Result<()> {
        for _ in 0..100 {
            let before = self.count("bytes", "user")?;
            session.chat(64)?;
            if !self.has_sockmap() || self.count("bytes", "user")? == before {
                return Ok(());
            }
        }
        anyhow::bail!("the session never reached the sockmap")
    }

    pub fn count(&self, what: &str, path: &str) -> Result<u64> {
        self.proxy.status()?[what][path].as_u64().context("not in the status")
    }

    /// Runs `work` and checks that the kernel carried at least `bytes` of it, or none if it is off.
    pub fn by_the_path(&self, bytes: u64, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let before = self.count("bytes", "sockmap")?;
        work()?;
        let carried = self.count("bytes", "sockmap")? - before;
        ensure!(
            if self.has_sockmap() { carried >= bytes } else { carried == 0 },
            "the sockmap carried {carried} bytes; {bytes} were due"
        );
        Ok(())
    }

    /// As [`Self::by_the_path`] for large messages, which by default stay in user space.
    pub fn in_bulk(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.by_the_path(if self.path.fast_path == "sockmap" { 100_000 } else { 0 }, work)
    }

    /// Closes both ends in order. The proxy must have counted what they counted.
    pub fn finish(&self, session: Session) -> Result<Value> {
        let Session { client, server, address } = session;
        // One of them may have done so already.
        for end in [&client, &server] {
            let _ = end.socket.shutdown(std::net::Shutdown::Write);
        }
        server.expect_end()?;
        client.expect_end()?;
        ensure!(
            (client.written(), server.written()) == (server.read(), client.read()),
            "bytes are missing"
        );
        let line = self.log_line(address)?;
        ensure!(line["result"] == "closed", "{line}");
        ensure!(
            line["bytes_from_client"] == client.written()
                && line["bytes_from_server"] == server.written(),
            "{line}"
        );
        Ok(line)
    }

    pub fn log_line(&self, client: SocketAddr) -> Result<Value> {
        let find =
            || self.proxy.log().ok()?.into_iter().find(|line| line["client"] == client.to_string());
        eventually("the session is logged", || find().is_some());
        find().context("the line is gone")
    }
}

impl Session {
    pub fn chat(&self, round_trips: usize) -> Result<()> {
        (0..round_trips).try_for_each(|_| {
            transfer(&self.client, &self.server, 100)?;
            transfer(&self.server, &self.client, 100)
        })
    }

    /// Writer and reader, each way.
    pub fn directions(&self) -> [(&End, &End); 2] {
        [(&self.client, &self.server), (&self.server, &self.client)]
    }
}

/// Drops what matches as it arrives in the namespace, in place of any earlier rule. Dropped on
/// arrival, a packet is lost without its sender knowing.
pub fn lose(namespace: &Namespace, matching: Option<&str>) -> Result<()> {
    let rule =
        matching.map(|matching| format!("meta l4proto tcp {matching} drop;")).unwrap_or_default();
    let script = format!(
        "flush ruleset; table inet loss {{ chain arriving {{ type filter hook input priority 0; {rule} }}; }}"
    );
    namespace.execute("nft", &[&script]).map(drop)
}
