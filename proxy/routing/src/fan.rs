//! Fast Application Notification events: those that database nodes forward, and the agent's own.

mod parse;
mod words;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use parse::{MAX_TEXT, ParseError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    /// A service on one instance.
    ServiceMember,
    /// A service on one database.
    Service,
    Instance,
    Database,
    Node,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Up,
    Down,
    #[serde(rename = "nodedown")]
    NodeDown,
    NotRestarting,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub kind: Kind,
    pub status: Status,
    /// In capitals.
    pub reason: Option<String>,
    pub service: Option<String>,
    pub database: Option<String>,
    pub instance: Option<String>,
    pub host: Option<String>,
    pub db_domain: Option<String>,
    /// The instances that now run the service.
    pub card: Option<u32>,
    /// Since 1970, in UTC. `None` stands for the moment of arrival.
    pub time: Option<Duration>,
    /// The agent's own events say why, in words. No callout gets it.
    pub detail: Option<String>,
}

impl Event {
    /// The reason of a planned event.
    pub const USER: &str = "USER";

    pub fn new(kind: Kind, status: Status) -> Self {
        Self {
            kind,
            status,
            reason: None,
            service: None,
            database: None,
            instance: None,
            host: None,
            db_domain: None,
            card: None,
            time: None,
            detail: None,
        }
    }

    pub fn is_planned(&self) -> bool {
        self.reason.as_deref() == Some(Self::USER)
    }
}
