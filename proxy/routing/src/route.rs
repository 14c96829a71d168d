//! The instances that may take a connection, and the choice among them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use smallvec::SmallVec;

use crate::config::{Mode, NetworkName, Role};
use crate::{Endpoint, HostPort};

/// How long an instance that did not know a service is passed over for it.
const EXCLUSION: Duration = Duration::from_secs(5);
const MAX_EXCLUSIONS: usize = 64;

/// It outlives any one table, so that a reload keeps the count.
#[derive(Debug)]
pub struct Instance {
    pub database: String,
    pub name: String,
    sessions: AtomicU32,
}

impl Instance {
    pub(crate) fn new(database: &str, name: &str) -> Self {
        Self { database: database.into(), name: name.into(), sessions: 0.into() }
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
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.sessions.fetch_sub(1, Relaxed);
    }
}

#[derive(Debug, Clone)]
pub struct Candidate {
    pub instance: Arc<Instance>,
    pub endpoint: Arc<Endpoint>,
    pub role: Role,
}

/// Candidates in groups; a group is used only while those before it cannot be.
pub(crate) type Tiers = Arc<[Vec<Candidate>]>;

#[derive(Debug)]
pub struct Route {
    /// `None` for the route of a SID.
    pub service: Option<String>,
    pub mode: Mode,
    pub(crate) tiers: Tiers,
    network_name: NetworkName,
    /// Rotates ties, which in redirect mode is all the balancing there can be.
    turn: AtomicUsize,
    /// Listeners that did not know the service, and until when to believe it.
    excluded: ArcSwapOption<Vec<(HostPort, Duration)>>,
}

impl Route {
    pub(crate) fn new(
        service: Option<String>,
        mode: Mode,
        tiers: Tiers,
        network_name: NetworkName,
    ) -> Self {
        Self { service, mode, tiers, network_name, turn: 0.into(), excluded: None.into() }
    }

    /// The name to ask this candidate for, if not the one that the client sent.
    pub fn network_name(&self, candidate: &Candidate) -> Option<&str> {
        match &self.network_name {
            NetworkName::AsSent => None,
            NetworkName::Everywhere(name) => Some(name),
            NetworkName::PerDatabase(names) => {
                names.get(&candidate.instance.database).map(String::as_str)
            }
        }
    }

    /// The candidate did not know this service.
    pub fn exclude(&self, candidate: &Candidate, now: Duration) {
        let address = &candidate.endpoint.address;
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

    /// The one instance that listens at `address`, where a redirect has led.
    pub fn instance_at(&self, address: SocketAddr) -> Option<&Arc<Instance>> {
        let mut there =
            self.candidates().filter(|candidate| candidate.endpoint.resolved().contains(&address));
        there.next().filter(|_| there.next().is_none()).map(|candidate| &candidate.instance)
    }

    pub(crate) fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.tiers.iter().flatten()
    }
}

/// One connection's way through a route: each candidate is offered once.
#[derive(Debug)]
pub struct Selection<'r> {
    pub route: &'r Route,
    instance: Option<&'r [u8]>,
    tried: SmallVec<[&'r Candidate; 4]>,
}

impl<'r> Selection<'r> {
    /// Bounds what one connection can cost on a large, failing pool.
    pub const MAX_ATTEMPTS: usize = 16;

    pub(crate) fn new(route: &'r Route, instance: Option<&'r [u8]>) -> Self {
        Self { route, instance, tried: SmallVec::new() }
    }

    /// The candidate with the fewest sessions in the first tier that has a usable one. Those that
    /// are down or lacked the service come last, since trying them beats refusing.
    pub fn next(&mut self, now: Duration) -> Option<&'r Candidate> {
        if self.tried.len() == Self::MAX_ATTEMPTS {
            return None;
        }
        let excluded = self.route.excluded.load();
        let is_excluded = |candidate: &Candidate| {
            excluded
                .iter()
                .flat_map(|list| list.iter())
                .any(|(address, until)| *until > now && *address == candidate.endpoint.address)
        };
        let chosen = self
            .fewest_sessions(|candidate| candidate.endpoint.is_up() && !is_excluded(candidate))
            .or_else(|| self.fewest_sessions(|candidate| candidate.endpoint.is_up()))
            .or_else(|| self.fewest_sessions(|_| true))?;
        self.tried.push(chosen);
        Some(chosen)
    }

    /// Whether a candidate that is up has yet to be tried.
    pub fn has_alternative(&self) -> bool {
        self.route
            .candidates()
            .any(|candidate| self.is_open(candidate) && candidate.endpoint.is_up())
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.route.candidates().any(|candidate| self.is_open(candidate))
    }

    fn is_open(&self, candidate: &Candidate) -> bool {
        self.instance
            .is_none_or(|name| name.eq_ignore_ascii_case(candidate.instance.name.as_bytes()))
            && !self.tried.iter().any(|tried| std::ptr::eq(*tried, candidate))
    }

    fn fewest_sessions(&self, usable: impl Fn(&Candidate) -> bool) -> Option<&'r Candidate> {
        // A redirected session is never seen, so counts of relayed ones would only skew the turns.
        let load = |candidate: &Candidate| {
            if self.route.mode == Mode::Relay { candidate.instance.sessions() } else { 0 }
        };
        self.route.tiers.iter().find_map(|tier| {
            let mut least = u32::MAX;
            let mut ties = SmallVec::<[&Candidate; 16]>::new();
            for candidate in
                tier.iter().filter(|candidate| self.is_open(candidate) && usable(candidate))
            {
                let sessions = load(candidate);
                if sessions < least {
                    least = sessions;
                    ties.clear();
                }
                if sessions == least {
                    ties.push(candidate);
                }
            }
            match ties.len() {
                0 | 1 => ties.first().copied(),
                count => Some(ties[self.route.turn.fetch_add(1, Relaxed) % count]),
            }
        })
    }
}
