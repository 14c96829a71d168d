//! A database that real drivers and the agent's probe can log in to. It needs `tools.rs` as
//! `crate::tools`. The logins are app / app and probe / probe.
#![allow(dead_code, reason = "each suite uses a part")]

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::tools::python;

pub struct StandIn {
    pub address: SocketAddr,
    control: Mutex<(ChildStdin, Lines<BufReader<ChildStdout>>)>,
    process: Child,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Counts {
    pub pings: u64,
    pub probe_logons: u64,
    /// Of the probe user, with a wrong or expired password.
    pub failed_logons: u64,
    /// Open now.
    pub probe_sessions: u64,
    pub app_sessions: u64,
}

impl StandIn {
    /// An open primary that offers every service.
    pub fn start(name: &str) -> Self {
        let mut command = python("standin.py");
        command.arg(name).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = output.next().expect("the stand-in ended").unwrap().parse().unwrap();
        let control = Mutex::new((process.stdin.take().unwrap(), output));
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), control, process }
    }

    pub fn start_with(name: &str, changes: Value) -> Self {
        let standin = Self::start(name);
        standin.set(changes);
        standin
    }

    /// Returns once the changes are in force, all together. The keys are the fields of `Settings`
    /// in `tests/drivers/python/state.py`, and `"drop": "probe"` or `"all"` to close sessions.
    pub fn set(&self, changes: Value) -> Counts {
        let (input, output) = &mut *self.control.lock().unwrap();
        writeln!(input, "{changes}").unwrap();
        let answer = output.next().unwrap_or_else(|| panic!("the stand-in rejected {changes}"));
        let answer: Value = serde_json::from_str(&answer.unwrap()).unwrap();
        let count = |key| answer[key].as_u64().unwrap();
        Counts {
            pings: count("pings"),
            probe_logons: count("probe_logons"),
            failed_logons: count("failed_logons"),
            probe_sessions: count("probe_sessions"),
            app_sessions: count("app_sessions"),
        }
    }

    pub fn counts(&self) -> Counts {
        self.set(json!({}))
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
