//! A proxy and its agent on one file, and the commands that an operator gives them.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;
use tnsgate_loadgen::process::{Process, Signal};
use tnsgate_loadgen::{Agent, Proxy};

use crate::gate;
use crate::support::{TNSGATE, eventually};

/// Probes are quick, and no time limit runs out unless a test sets it.
const SETTINGS: [(&str, &str); 8] = [
    ("probe_interval", "80ms"),
    ("lag_recovery", "0s"),
    ("ramp", "0s"),
    ("probe_timeout", "60s"),
    ("failover_wait", "60s"),
    ("instance_timeout", "60s"),
    ("connect_timeout", "120s"),
    ("agent_grace", "600s"),
];

pub struct Site {
    // Before the proxy, whose directory it uses.
    pub agent: Option<Agent>,
    pub proxy: Proxy,
}

/// A command that has been started, with its stdout and stderr together.
pub struct Running {
    process: Process,
    output: NamedTempFile,
}

/// `text` with the settings that it lacks, and a first listener.
pub fn file(text: &str) -> String {
    let top = text.split("\n[").next().unwrap();
    let lacking = SETTINGS.iter().filter(|(key, _)| !top.contains(key));
    let settings = String::from_iter(lacking.map(|(key, value)| format!("{key} = '{value}'\n")));
    gate::file("auto", &(settings + text))
}

impl Site {
    pub fn start(text: &str) -> Self {
        let mut site = Self::without_agent(text);
        site.start_agent();
        site
    }

    pub fn without_agent(text: &str) -> Self {
        Self { agent: None, proxy: Proxy::start(TNSGATE, &file(text)).unwrap() }
    }

    pub fn start_agent(&mut self) {
        self.agent = Some(Agent::start(&self.proxy).unwrap());
    }

    pub fn kill_agent(&mut self) {
        self.agent.take().unwrap().signal(Signal::SIGKILL).unwrap();
    }

    /// As after a reboot.
    pub fn restart_both(&mut self) {
        assert!(self.agent.take().unwrap().stop().unwrap().success());
        self.proxy.restart().unwrap();
        self.start_agent();
    }

    pub fn command(&self, line: &str) -> Command {
        self.proxy.command(&Vec::from_iter(line.split_whitespace()))
    }

    pub fn begin(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    /// What a command that must succeed has to say.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.begin(line).succeeds()
    }

    #[track_caller]
    pub fn failure(&self, line: &str) -> String {
        self.begin(line).fails()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// The instances of the service in the proxy's table.
    pub fn placement(&self, service: &str) -> Vec<String> {
        let services = tnsgate_control::proxy::services(&self.proxy.state_dir()).unwrap();
        let view = services.into_iter().find(|view| view.name == service);
        let places = view.into_iter().flat_map(|view| view.instances);
        let mut instances = Vec::from_iter(places.flat_map(|place| place.instance));
        instances.sort();
        instances
    }

    #[track_caller]
    pub fn await_placement(&self, service: &str, instances: &[&str]) {
        eventually(&format!("{service} is on {instances:?}"), || {
            self.placement(service) == instances
        });
    }

    #[track_caller]
    pub fn await_held(&self, count: u64) {
        eventually(&format!("{count} clients are held"), || {
            tnsgate_control::status(&self.proxy.state_dir()).unwrap().traffic.held == count
        });
    }

    #[track_caller]
    pub fn await_report(&self, line: &str, words: &str) {
        eventually(&format!("`{line}` says {words:?}"), || self.run(line).contains(words));
    }

    /// Of the agent's.
    #[track_caller]
    pub fn await_notice(&self, words: &str) {
        eventually(&format!("the agent says {words:?}"), || {
            self.agent.as_ref().unwrap().notices().contains(words)
        });
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let agent = self.agent.as_ref().map(Agent::notices).unwrap_or_default();
            eprintln!("the proxy said:\n{}the agent said:\n{agent}", self.proxy.notices());
        }
    }
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let stream = || output.as_file().try_clone().unwrap();
        Self { process: Process::spawn(command.stdout(stream()).stderr(stream())).unwrap(), output }
    }

    pub fn said(&self) -> String {
        fs::read_to_string(self.output.path()).unwrap()
    }

    #[track_caller]
    pub fn await_words(&self, words: &str) {
        eventually(&format!("the command says {words:?}"), || self.said().contains(words));
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.exit_status().is_some()
    }

    #[track_caller]
    pub fn succeeds(self) -> String {
        self.ends_with(0)
    }

    #[track_caller]
    pub fn fails(self) -> String {
        self.ends_with(1)
    }

    #[track_caller]
    fn ends_with(mut self, code: i32) -> String {
        eventually("the command ends", || self.has_ended());
        assert_eq!(self.process.exit_status().unwrap().code(), Some(code), "{}", self.said());
        self.said()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("a command said:\n{}", self.said());
        }
    }
}

#[track_caller]
pub fn assert_says(text: impl AsRef<str>, words: &str) {
    assert!(text.as_ref().contains(words), "{words:?} is not in:\n{}", text.as_ref());
}
