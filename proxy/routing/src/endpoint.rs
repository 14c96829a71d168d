//! A listener that the proxy dials: where its name points, and whether it answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwap;

use crate::HostPort;
use crate::config::Protocol;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Doublings of the wait for a listener that answers probes yet keeps failing clients.
const MAX_STRIKES: u32 = 5;

#[derive(Debug)]
pub struct Endpoint {
    pub address: HostPort,
    pub protocol: Protocol,
    resolved: ArcSwap<Vec<SocketAddr>>,
    up: AtomicBool,
    /// Times it came back and failed again with no client served in between.
    strikes: AtomicU32,
    next_probe_ms: AtomicU64,
    /// When it last came back, or 0.
    returned_ms: AtomicU64,
}

impl Endpoint {
    pub(crate) fn new(address: HostPort, protocol: Protocol) -> Self {
        let resolved = ArcSwap::from_pointee(address.literal().into_iter().collect());
        Self {
            address,
            protocol,
            resolved,
            up: true.into(),
            strikes: 0.into(),
            next_probe_ms: 0.into(),
            returned_ms: 0.into(),
        }
    }

    /// Empty until a host name has been resolved.
    pub fn resolved(&self) -> Arc<Vec<SocketAddr>> {
        self.resolved.load_full()
    }

    /// Keeps the addresses still valid in their order, so that one known to work stays first.
    pub fn set_resolved(&self, mut addresses: Vec<SocketAddr>) {
        let old = self.resolved();
        addresses.sort_by_key(|address| {
            old.iter().position(|known| known == address).unwrap_or(usize::MAX)
        });
        self.resolved.store(addresses.into());
    }

    /// Puts one of several addresses last.
    pub fn demote(&self, failed: SocketAddr) {
        self.resolved.rcu(|addresses| {
            let mut addresses = addresses.to_vec();
            addresses.sort_by_key(|address| *address == failed);
            addresses
        });
    }

    pub fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// It answered a client. Says whether that is news.
    pub fn served(&self, now: Duration) -> bool {
        // Reads first: every worker comes here for every connection.
        if self.strikes.load(Relaxed) != 0 {
            self.strikes.store(0, Relaxed);
        }
        !self.is_up() && self.probed(true, now)
    }

    /// It gave a client no answer. Says whether that is news.
    pub fn failed(&self, now: Duration) -> bool {
        let was_up = self.up.swap(false, Relaxed);
        if was_up {
            let strikes = self.strikes.load(Relaxed);
            self.strikes.store((strikes + 1).min(MAX_STRIKES), Relaxed);
            self.probe_at(now + PROBE_INTERVAL * (1 << strikes));
        }
        was_up
    }

    /// Records a probe's result. Says whether that is news.
    pub fn probed(&self, answered: bool, now: Duration) -> bool {
        let is_news = self.up.swap(answered, Relaxed) != answered;
        if is_news && answered {
            self.returned_ms.store(now.as_millis() as u64, Relaxed);
        }
        is_news
    }

    pub(crate) fn returned_ms(&self) -> u64 {
        self.returned_ms.load(Relaxed)
    }

    /// Whether a probe is due, which the caller then owes.
    pub fn claim_probe(&self, now: Duration) -> bool {
        let due = now >= Duration::from_millis(self.next_probe_ms.load(Relaxed));
        if due {
            self.probe_at(now + PROBE_INTERVAL);
        }
        due
    }

    fn probe_at(&self, time: Duration) {
        self.next_probe_ms.store(time.as_millis() as u64, Relaxed);
    }
}
