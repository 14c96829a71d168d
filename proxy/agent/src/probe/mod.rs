//! Watching listeners and instances.

mod text;

use std::sync::Arc;
use std::time::Instant;

use tnsgate_routing::Config;
use tnsgate_routing::report::Reading;
use tokio::sync::mpsc::Sender;

pub use text::printable;

#[derive(Debug, Clone, PartialEq)]
pub struct Observation {
    pub database: Arc<str>,
    pub instance: Arc<str>,
    /// When this probe began.
    pub started: Instant,
    pub finding: Finding,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Listener(Result<(), String>),
    Reading(Reading),
}

/// Every running probe. It needs a `LocalSet`; dropping it stops them all.
pub struct Probes {
    _sink: Sender<Observation>,
}

impl Probes {
    pub fn new(sink: Sender<Observation>) -> Self {
        Self { _sink: sink }
    }

    pub fn configure(&mut self, _config: &Config) {}

    pub fn hurry(&self, _database: &str) {}
}
