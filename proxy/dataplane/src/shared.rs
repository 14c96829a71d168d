//! What all threads of one proxy see.

use std::fmt::Display;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tnsgate_daemon::Log;
use tnsgate_daemon::resolve::Resolver;
use tnsgate_routing::trust::Host;
use tnsgate_routing::{Endpoint, Table};

/// Between notices of a trouble that lasts.
pub const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_NAMED: usize = 8;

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
        self.notices.say(format_args!(
            "{} is up ({})",
            endpoint.address,
            self.instances_at(endpoint)
        ));
    }

    pub fn announce_down(&self, endpoint: &Endpoint, reason: impl Display) {
        self.notices.say(format_args!(
            "{} is down ({}): {reason}",
            endpoint.address,
            self.instances_at(endpoint)
        ));
    }

    fn instances_at(&self, endpoint: &Endpoint) -> String {
        let table = self.table.load();
        let mut there: Vec<_> = table
            .instances()
            .iter()
            .filter(|candidate| candidate.endpoint.address.host == endpoint.address.host)
            .collect();
        // A service's own port belongs to every instance of the host.
        if there.iter().any(|candidate| candidate.endpoint.address == endpoint.address) {
            there.retain(|candidate| candidate.endpoint.address == endpoint.address);
        }
        there
            .iter()
            .take(MAX_NAMED)
            .map(|candidate| candidate.instance.name.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    }
}
