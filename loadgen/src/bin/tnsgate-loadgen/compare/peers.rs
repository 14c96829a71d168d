//! HAProxy and nginx, each set up to be as cheap as it can on the row at hand.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use tnsgate_loadgen::netns::Namespace;
use tnsgate_loadgen::process::{output_of, raise_descriptor_limit};

use super::contender::{Contender, Kind};
use super::row::Row;

const BACKLOG: u32 = 8000;
const PIPE_BYTES: usize = 512 << 10;
/// Sessions allowed beyond the workload's own, for those that are still closing.
const SPARE_SESSIONS: usize = 500;
/// Where distributions put the stream module, if they do not build it in.
const NGINX_STREAM_MODULES: [&str; 2] = [
    "/usr/lib/nginx/modules/ngx_stream_module.so",
    "/usr/lib64/nginx/modules/ngx_stream_module.so",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Haproxy,
    HaproxySplice,
    Nginx,
}

#[derive(Debug, Clone, Copy)]
pub struct Duty {
    pub listen: SocketAddr,
    pub server: SocketAddr,
    pub workers: usize,
    pub sessions: usize,
    pub row: Row,
}

/// A buffer that takes a whole reply saves system calls. On the other rows it would only cost
/// memory, so they get the 16 KiB that both peers have by default.
fn buffer_bytes(row: Row) -> usize {
    if row == Row::Large { 512 << 10 } else { 16 << 10 }
}

impl Peer {
    /// Writes the peer's file into `directory` and returns the command that runs it.
    pub fn command(
        self,
        duty: Duty,
        namespace: &Namespace,
        directory: &Path,
    ) -> anyhow::Result<Command> {
        let file = directory.join("peer.conf");
        let mut command = namespace.command(self.program());
        if self == Self::Nginx {
            let arguments = |command: &mut Command| {
                command.arg("-p").arg(directory).arg("-c").arg(&file);
            };
            // Older stream modules do not know `deferred`.
            fs::write(&file, nginx_config(duty, "deferred")?)?;
            let mut trial = namespace.command(self.program());
            arguments(trial.arg("-t"));
            if output_of(&mut trial).is_err() {
                fs::write(&file, nginx_config(duty, "")?)?;
            }
            arguments(&mut command);
        } else {
            fs::write(&file, haproxy_config(duty, self == Self::HaproxySplice))?;
            command.arg("-db").arg("-f").arg(&file);
        }
        Ok(command)
    }

    fn program(self) -> &'static str {
        if self == Self::Nginx { "nginx" } else { "haproxy" }
    }

    fn version(self) -> anyhow::Result<String> {
        let program = self.program();
        let output = Command::new(program).arg("-v").output().with_context(|| {
            format!("cannot run {program}: install it, or leave it out with --contenders")
        })?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let number = text.split([' ', '/', '\n']).find(|word| word.starts_with(char::is_numeric));
        Ok(format!("{program} {}", number.unwrap_or("of unknown version")))
    }
}

pub fn versions(contenders: &[Contender]) -> anyhow::Result<Vec<String>> {
    let peers = contenders.iter().filter_map(|contender| match contender.kind {
        Kind::Peer(peer) => Some(peer.version()),
        _ => None,
    });
    let mut versions = peers.collect::<anyhow::Result<Vec<_>>>()?;
    versions.dedup();
    Ok(versions)
}

fn haproxy_config(duty: Duty, splice: bool) -> String {
    let Duty { listen, server, workers, sessions, row } = duty;
    let maxconn = sessions + SPARE_SESSIONS;
    let bufsize = buffer_bytes(row);
    let splice = if splice { "option splice-request\n    option splice-response" } else { "" };
    format!(
        "global
    nbthread {workers}
    maxconn {maxconn}
    maxpipes 256
    tune.bufsize {bufsize}
    tune.pipesize {PIPE_BYTES}

listen relay
    mode tcp
    bind {listen} backlog {BACKLOG} defer-accept
    maxconn {maxconn}
    timeout connect 10s
    timeout client 1h
    timeout server 1h
    option tcp-smart-accept
    option tcp-smart-connect
    {splice}
    server database {server}
"
    )
}

fn nginx_config(duty: Duty, deferred: &str) -> anyhow::Result<String> {
    let Duty { listen, server, workers, sessions, row } = duty;
    let module = NGINX_STREAM_MODULES.into_iter().find(|path| Path::new(path).exists());
    let load_module = module.map(|path| format!("load_module {path};")).unwrap_or_default();
    // One worker may get every session. nginx starts to shed when a sixteenth is left.
    let connections = 2 * (sessions + SPARE_SESSIONS) * 17 / 16;
    let descriptors = raise_descriptor_limit()?;
    let buffer = buffer_bytes(row);
    Ok(format!(
        "{load_module}
daemon off;
pid nginx.pid;
error_log stderr error;
worker_processes {workers};
worker_rlimit_nofile {descriptors};

events {{
    worker_connections {connections};
}}

stream {{
    server {{
        listen {listen} backlog={BACKLOG} reuseport {deferred};
        proxy_buffer_size {buffer};
        proxy_pass {server};
    }}
}}
"
    ))
}
