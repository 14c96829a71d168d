//! The control socket: one line of JSON each way.
#![forbid(unsafe_code)]

use std::io::{self, BufReader, Read, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const MAX_REQUEST: u64 = 64 << 10;
const MAX_RESPONSE: u64 = 256 << 20;
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("proxy.sock")
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    Status,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Status(Box<Status>),
    Error(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub uptime_seconds: u64,
    pub workers: usize,
    pub io: String,
    pub fast_path: String,
    /// Counts from 1 with each reload that succeeded.
    pub table_version: u64,
    /// Why the latest reload changed nothing.
    pub reload_error: Option<String>,
    pub listeners: Vec<SocketAddr>,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub log_lines_dropped: u64,
    pub instances: Vec<InstanceStatus>,
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Traffic {
    /// Connections that have no back end yet.
    pub handshakes: u64,
    /// Open sessions. One counts as `sockmap` while the kernel carries either direction.
    pub sessions: ByPath,
    /// Since the start.
    pub bytes: ByPath,
    pub connections: Outcomes,
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct ByPath {
    pub user: u64,
    pub sockmap: u64,
    pub splice: u64,
}

/// Since the start.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Outcomes {
    pub relayed: u64,
    pub redirected: u64,
    pub refused: u64,
    pub pings: u64,
    /// Closed without an answer: silent, gone, or not Oracle Net.
    pub dropped: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstanceStatus {
    pub database: String,
    pub name: String,
    pub address: String,
    pub role: String,
    pub up: bool,
    pub sessions: u32,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.handshakes += other.handshakes;
        for (sum, part) in [(&mut self.sessions, other.sessions), (&mut self.bytes, other.bytes)] {
            sum.user += part.user;
            sum.sockmap += part.sockmap;
            sum.splice += part.splice;
        }
        self.connections.relayed += other.connections.relayed;
        self.connections.redirected += other.connections.redirected;
        self.connections.refused += other.connections.refused;
        self.connections.pings += other.connections.pings;
        self.connections.dropped += other.connections.dropped;
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("no proxy answers at {} (is `tnsgate run` running with this file, and may this user reach it?)", .0.display())]
    Unreachable(PathBuf, #[source] io::Error),
    #[error("the proxy did not answer within {TIMEOUT:?}")]
    Silent,
    #[error("the proxy gave no usable answer")]
    Exchange(#[from] serde_json::Error),
    #[error("the proxy says: {0}")]
    Refused(String),
}

pub fn status(state_dir: &Path) -> Result<Status, CallError> {
    match call(state_dir, &Request::Status)? {
        Response::Status(status) => Ok(*status),
        Response::Error(reason) => Err(CallError::Refused(reason)),
    }
}

fn call(state_dir: &Path, request: &Request) -> Result<Response, CallError> {
    let path = socket_path(state_dir);
    let line = serde_json::to_string(request)? + "\n";
    let ask = || {
        let mut socket = UnixStream::connect(&path)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.write_all(line.as_bytes()).map(|()| socket)
    };
    let socket = ask().map_err(|error| CallError::Unreachable(path.clone(), error))?;
    serde_json::from_reader(BufReader::new(socket.take(MAX_RESPONSE))).map_err(|error| {
        if error.io_error_kind() == Some(io::ErrorKind::WouldBlock) {
            CallError::Silent
        } else {
            error.into()
        }
    })
}
