//! The feed socket. The proxy greets with an [`Ack`], answers each [`Message`] with another, and
//! hangs up when it has reloaded the file, so that the agent reloads too.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tnsgate_routing::feed::{Feed, Loads};

/// Over ten times a table of 10,000 services and 10,000 instances.
pub const MAX_MESSAGE: u64 = 64 << 20;
pub const HEARTBEAT: Duration = Duration::from_millis(400);

pub fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("feed.sock")
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Table(Feed),
    Loads(Vec<Loads>),
    /// The table of this version still holds.
    Alive(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// Of the agent's table that is in force, or 0.
    pub version: u64,
    pub rejected: Option<String>,
}
