//! Both daemons on a file of any size, whose instances all lead to two simulated databases.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::ensure;
use tnsgate_control::agent::{Done, Request};
use tnsgate_control::{Daemon, TIMEOUT};
use tnsgate_loadgen::{Agent, Database, DatabaseConfig, Proxy, Target};

use crate::values::ANY_LOOPBACK_PORT;

/// Databases `a0`, `b0`, `a1`... have two instances each, as in `a0_1`. Services are `s0`, `s1`...
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Each pair is a pool, with four services that prefer `a` and have `b` available.
    SmallPools,
    /// Every service runs on every instance.
    OnePool,
}

pub struct Estate {
    pub shape: Shape,
    _agent: Agent,
    pub proxy: Proxy,
    pub databases: [Database; 2],
}

/// A request that the agent has been sent.
pub struct Pending(UnixStream);

impl Estate {
    /// `size` services and as many instances. `top` is added to the top of the file.
    pub fn start(binary: &Path, shape: Shape, size: u32, top: &str) -> anyhow::Result<Self> {
        let start = |name| Database::start(ANY_LOOPBACK_PORT, DatabaseConfig::named(name));
        let databases = [start("a")?, start("b")?];
        let mut file = format!("{top}\n[[listener]]\naddress = '{ANY_LOOPBACK_PORT}'\n");
        for pair in 0..size / 4 {
            let pool = if shape == Shape::OnePool { 0 } else { pair };
            for (side, address) in
                ["a", "b"].into_iter().zip(databases.each_ref().map(Database::address))
            {
                let name = format!("{side}{pair}");
                writeln!(file, "[database.{name}]\npool = 'p{pool}'")?;
                writeln!(file, "instances = {{ {name}_1 = '{address}', {name}_2 = '{address}' }}")?;
            }
            for service in pair * 4..pair * 4 + 4 {
                writeln!(file, "[service.s{service}]")?;
                if shape == Shape::SmallPools {
                    writeln!(file, "preferred = 'a{pair}'\navailable = 'b{pair}'")?;
                }
            }
        }
        let proxy = Proxy::start(binary, &file)?;
        Ok(Self { shape, _agent: Agent::start(&proxy)?, proxy, databases })
    }

    pub fn target(&self, service: &str) -> Target {
        Target::service(self.proxy.address(), service)
    }

    /// Without waiting for the answer, so that the caller can watch for the effect.
    pub fn send(&self, request: &Request) -> anyhow::Result<Pending> {
        let mut socket = UnixStream::connect(Daemon::Agent.socket_path(&self.proxy.state_dir()))?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
        Ok(Pending(socket))
    }
}

impl Pending {
    pub fn finish(self) -> anyhow::Result<()> {
        let mut line = String::new();
        BufReader::new(self.0).read_line(&mut line)?;
        let done =
            serde_json::from_str::<Result<Done, String>>(&line)?.map_err(anyhow::Error::msg)?;
        ensure!(done.not_in_force.is_none() && done.not_stored.is_none(), "{done:?}");
        Ok(())
    }
}
