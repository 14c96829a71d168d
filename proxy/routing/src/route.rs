//! Instances and services as the proxy counts them. Both outlive any one table.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use crate::{Endpoint, HostPort};

/// How long an instance that did not know a service is passed over for it.
const EXCLUSION: Duration = Duration::from_secs(5);
const MAX_EXCLUSIONS: usize = 64;

#[derive(Debug)]
pub struct Instance {
    pub database: String,
    pub name: String,
    sessions: AtomicU32,
    /// When the agent last brought it back, or 0.
    pub(crate) returned_ms: AtomicU64,
    /// Counts its reports of loads. Each makes the earlier ones void.
    pub(crate) reports: AtomicU32,
}

impl Instance {
    pub(crate) fn new(database: &str, name: &str) -> Self {
        Self {
            database: database.into(),
            name: name.into(),
            sessions: 0.into(),
            returned_ms: 0.into(),
            reports: 0.into(),
        }
    }

    /// Open sessions and handshakes, on all workers.
    pub fn sessions(&self) -> u32 {
        self.sessions.load(Relaxed)
    }
}

/// Counts one session against an instance until it is dropped.
#[derive(Debug)]
pub struct Lease(Arc<Instance>);

impl Lease {
    pub fn new(instance: &Arc<Instance>) -> Self {
        instance.sessions.fetch_add(1, Relaxed);
        Self(instance.clone())
    }

    pub fn instance(&self) -> &Arc<Instance> {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.sessions.fetch_sub(1, Relaxed);
    }
}

/// An instance, and where some service reaches it.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub instance: Arc<Instance>,
    pub endpoint: Arc<Endpoint>,
    pub(crate) number: u32,
}

/// What is kept of a service's connections.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// Rotates ties and shares.
    pub turn: AtomicU64,
    /// Listeners that did not know the service, and until when to believe it.
    pub excluded: ArcSwapOption<Vec<(HostPort, Duration)>>,
}

impl Tally {
    pub fn exclude(&self, address: &HostPort, now: Duration) {
        self.excluded.rcu(|old| {
            let others = old
                .iter()
                .flat_map(|old| old.iter())
                .filter(|(other, until)| other != address && *until > now);
            Some(Arc::new(
                std::iter::once((address.clone(), now + EXCLUSION))
                    .chain(others.cloned())
                    .take(MAX_EXCLUSIONS)
                    .collect(),
            ))
        });
    }
}
