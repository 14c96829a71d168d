//! FAN events, into the agent and out of it.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use tnsgate_control::agent;
use tnsgate_daemon::file;
use tnsgate_routing::fan::Event;

use crate::arguments::Format;
use crate::order;

/// What the SSH client asked to run. It is only ever split into words.
pub fn ssh_command() -> Result<String> {
    std::env::var("SSH_ORIGINAL_COMMAND")
        .context("--ssh takes the event from SSH_ORIGINAL_COMMAND, which sshd sets")
}

pub fn accept(config: &Path, words: &[String]) -> Result<()> {
    let Some(event) = Event::parse(words, &TimeZone::system())? else {
        order::say("ignored: events of this type do not bear on routing");
        return Ok(());
    };
    let done = agent::fan(&file::state_dir(config)?, event)?;
    order::announce(&done, "event");
    order::require_stored(&done, "event")
}

pub fn follow(state_dir: &Path, format: Format) -> Result<()> {
    let events = agent::events(state_dir)?;
    eprintln!("tnsgate: subscribed to the agent's events");
    let mut out = io::stdout().lock();
    for event in events {
        writeln!(out, "{}", format.render(&event.context("the agent's events ended")?))?;
        out.flush()?;
    }
    Ok(())
}
