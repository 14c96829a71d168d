//! A daemon's life: its event loop and its signals.

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::LocalSet;

use crate::Log;

/// Runs `serve` on this thread, drops what it has spawned, and then flushes the logs.
pub fn run(logs: &[&Log], serve: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = LocalSet::new().block_on(&runtime, serve);
    logs.iter().for_each(|log| log.flush());
    runtime.shutdown_background();
    result
}

/// Returns the new limit, which children inherit.
pub fn raise_descriptor_limit() -> Result<u64> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).context("cannot raise the descriptor limit")?;
    Ok(hard)
}

/// SIGHUP, and a wait for the signal to stop. Call it first: until then SIGHUP ends the process.
pub fn signals() -> Result<(Signal, impl Future<Output = ()>)> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Log rotation scripts send these to other daemons, and by default they kill.
    let _ignored = (signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?);
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Ok((signal(SignalKind::hangup())?, stop))
}
