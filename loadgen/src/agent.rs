//! A `tnsgate-agent` on a proxy's file.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Context;

use crate::Proxy;
use crate::process::{Process, Signal};

const TIME_TO_FEED: Duration = Duration::from_secs(60);

/// Stopped on drop, which must come before the proxy's.
#[derive(Debug)]
pub struct Agent {
    process: Process,
    notices: PathBuf,
}

impl Agent {
    /// Returns once the proxy routes by a table of this agent's.
    pub fn start(proxy: &Proxy) -> anyhow::Result<Self> {
        let version = || Ok::<_, anyhow::Error>(proxy.status()?["agent"]["table_version"].as_u64());
        let (before, mut agent) = (version()?, Self::spawn(proxy)?);
        let is_fed = || (version()? > before).then_some(()).context("it has fed no table");
        let fed = agent.process.wait_until_ready(TIME_TO_FEED, is_fed);
        fed.with_context(|| format!("tnsgate-agent did not start: {}", agent.notices().trim()))?;
        Ok(agent)
    }

    /// The program is the one beside the proxy's.
    pub fn spawn(proxy: &Proxy) -> anyhow::Result<Self> {
        let program = proxy.binary().with_file_name("tnsgate-agent");
        let notices = proxy.config_path().with_file_name("agent.log");
        let mut command = Command::new(&program);
        command.arg("--config").arg(proxy.config_path()).stderr(File::create(&notices)?);
        let process = Process::spawn(&mut command)
            .with_context(|| format!("cannot run {}; build the workspace", program.display()))?;
        Ok(Self { process, notices })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        self.process.signal(signal)
    }

    pub fn stop(&mut self) -> anyhow::Result<ExitStatus> {
        self.process.stop()
    }

    /// Its stderr so far.
    pub fn notices(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.notices).unwrap_or_default()).into_owned()
    }
}
