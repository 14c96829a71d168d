//! What all threads of one proxy see.

use std::fmt::Display;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tnsgate_routing::trust::Host;
use tnsgate_routing::{Endpoint, Table};

use crate::Log;
use crate::resolve::Resolver;

pub struct Shared {
    pub table: ArcSwap<Table>,
    pub host: ArcSwap<Host>,
    pub resolver: Resolver,
    /// One line of JSON for each connection.
    pub connections: Log,
    /// For the operator.
    pub notices: Log,
    pub started: Instant,
}

impl Shared {
    /// The time as routing counts it.
    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn announce_up(&self, endpoint: &Endpoint) {
        self.notices.say(format_args!("{} is up", endpoint.address));
    }

    pub fn announce_down(&self, endpoint: &Endpoint, reason: impl Display) {
        self.notices.say(format_args!("{} is down: {reason}", endpoint.address));
    }
}
