//! What the agent has been told, kept apart from its own bookkeeping, and what that allows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tnsgate_routing::config::Role::{self, PhysicalStandby, Primary, SnapshotStandby};

use crate::rig::{Rig, seconds};

/// The letter of each is its database.
pub const INSTANCES: [&str; 10] = ["p1", "p2", "s1", "t1", "a1", "b1", "c1", "r1", "r2", "r3"];
pub const DATA_GUARD: [&str; 3] = ["p", "s", "t"];

pub struct Service {
    pub name: &'static str,
    pub options: &'static str,
    /// The letters of its pool's databases.
    pub pool: &'static str,
    pub role: Option<Role>,
    pub cardinality: Option<usize>,
}

const fn service(
    name: &'static str,
    pool: &'static str,
    role: Option<Role>,
    cardinality: Option<usize>,
    options: &'static str,
) -> Service {
    Service { name, options, pool, role, cardinality }
}

pub static SERVICES: [Service; 8] = [
    service("app", "pst", Some(Primary), None, ""),
    service("reads", "pst", Some(PhysicalStandby), None, "lag = 15\nfailover_primary = true"),
    service(
        "reports",
        "pst",
        Some(PhysicalStandby),
        Some(1),
        "preferred = 's'\navailable = ['t', 'p']",
    ),
    service("uncut", "pst", None, None, "cuts = false"),
    service("writer", "abc", None, Some(1), "preferred = 'a'\navailable = ['b', 'c']"),
    service("farm", "abc", None, Some(2), "preferred = ['b', 'c']\navailable = 'a'\nlag = 15"),
    service("peers", "abc", None, None, ""),
    service(
        "rac",
        "r",
        None,
        Some(2),
        "instances.r = { preferred = ['r1', 'r2'], available = 'r3' }",
    ),
];

pub fn database(instance: &str) -> &str {
    &instance[..1]
}

impl Service {
    pub fn instances(&self) -> impl Iterator<Item = &'static str> {
        INSTANCES.into_iter().filter(|instance| self.pool.contains(database(instance)))
    }

    /// What its cardinality counts.
    pub fn unit<'i>(&self, instance: &'i str) -> &'i str {
        if self.pool.len() == 1 { instance } else { database(instance) }
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains(option)
    }

    pub fn accepts(&self, role: Role) -> bool {
        self.role.map_or(role != SnapshotStandby, |own| own == role)
            || role == Primary && self.has("failover_primary")
    }
}

/// Between the two, the rules leave a choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Unfit,
    Unsure,
    Fit,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Signal {
    /// The sender's second, and then the order of arrival.
    pub order: (u64, u64),
    pub down_since: Option<Duration>,
    pub is_planned: bool,
}

/// For one service, or all, on one instance.
#[derive(Debug, Clone, Copy, Default)]
pub struct Standing {
    pub stopped: bool,
    pub disabled: bool,
    pub cut_due: Option<Duration>,
    pub fan: Signal,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Seen {
    pub closed_at: Option<Duration>,
    pub offers_nothing: bool,
    was_well: bool,
}

#[derive(Debug, Clone)]
pub struct Claim {
    pub role: Role,
    incarnation: Option<u64>,
    /// It has claimed the primary role beside another, and has not been seen alone since.
    pub is_contested: bool,
    has_lagged: bool,
    pub lag_within_since: Option<Duration>,
}

#[derive(Debug, Clone, Default)]
pub struct Model {
    pub standings: BTreeMap<(Option<&'static str>, &'static str), Standing>,
    pub seen: BTreeMap<&'static str, Seen>,
    pub claims: BTreeMap<&'static str, Claim>,
    /// The databases that answer as open.
    pub open: BTreeSet<&'static str>,
}

impl Model {
    pub fn standing(&self, service: Option<&'static str>, instance: &'static str) -> Standing {
        self.standings.get(&(service, instance)).copied().unwrap_or_default()
    }

    pub fn edit(&mut self, service: Option<&'static str>, instance: &'static str) -> &mut Standing {
        self.standings.entry((service, instance)).or_default()
    }

    /// Takes in a round of probes.
    pub fn learn(&mut self, rig: &Rig) {
        let mut lags = BTreeMap::new();
        self.open.clear();
        for instance in INSTANCES {
            let (node, seen) = (&rig.nodes[instance], self.seen.entry(instance).or_default());
            let (report, answers) = (&node.report, node.runs && !node.probe_fails);
            let is_open = answers && report.open;
            if !node.probe_fails {
                seen.closed_at = (!is_open).then_some(rig.now);
                seen.offers_nothing = is_open && report.services.is_some();
            }
            let stays_well =
                std::mem::replace(&mut seen.was_well, is_open && node.listens) && is_open;
            let fan = &mut self.edit(None, instance).fan;
            fan.down_since.take_if(|since| stays_well && rig.now > *since + seconds(61));
            self.open.extend(is_open.then_some(database(instance)));
            if answers {
                let (role, incarnation) = (report.role, report.incarnation);
                let new = Claim {
                    role,
                    incarnation,
                    is_contested: false,
                    has_lagged: false,
                    lag_within_since: None,
                };
                let claim = self.claims.entry(database(instance)).or_insert(new);
                (claim.role, claim.incarnation) = (role, incarnation);
                lags.extend(report.lag.clone().ok().map(|lag| (database(instance), lag)));
            }
        }
        let primaries = DATA_GUARD.iter().filter(|name| self.claims[*name].role == Primary).count();
        for (name, claim) in &mut self.claims {
            let is_guarded_primary = DATA_GUARD.contains(name) && claim.role == Primary;
            claim.is_contested = is_guarded_primary
                && (primaries > 1 || claim.is_contested && !self.open.contains(name));
            if is_guarded_primary || lags.get(name).is_some_and(|lag| *lag <= seconds(15)) {
                let since = *claim.lag_within_since.get_or_insert(rig.now);
                claim.has_lagged &= !is_guarded_primary && rig.now < since + seconds(5);
            } else {
                (claim.has_lagged, claim.lag_within_since) = (true, None);
            }
        }
    }

    pub fn is_outdated(&self, name: &str) -> bool {
        let own = &self.claims[name];
        let mut others = DATA_GUARD.iter().map(|other| &self.claims[other]);
        DATA_GUARD.contains(&name)
            && own.role == Primary
            && others
                .any(|other| other.role != SnapshotStandby && other.incarnation > own.incarnation)
    }

    pub fn by_role(&self, service: &Service, name: &str) -> Fitness {
        let claim = &self.claims[name];
        let mut rivals = DATA_GUARD.into_iter().filter(|other| {
            *other != name && self.claims[other].role == Primary && !self.is_outdated(other)
        });
        if !service.accepts(claim.role) || self.is_outdated(name) {
            Fitness::Unfit
        } else if !claim.is_contested || self.open.contains(name) && rivals.clone().count() == 0 {
            Fitness::Fit
        } else if rivals.any(|rival| self.open.contains(rival)) {
            Fitness::Unfit
        } else {
            Fitness::Unsure
        }
    }

    /// Whatever the operator has ordered.
    pub fn fitness(&self, rig: &Rig, service: &Service, instance: &'static str) -> Fitness {
        let (node, seen) = (&rig.nodes[instance], self.seen[instance]);
        let [own, common] =
            [Some(service.name), None].map(|name| self.standing(name, instance).fan);
        let common_down = common.down_since.filter(|_| common.order > own.order);
        let is_unfit = !node.listens
            || seen.offers_nothing
            || seen.closed_at.is_some_and(|at| rig.now < at + seconds(30))
            || service.has("lag") && self.claims[database(instance)].has_lagged
            || own.down_since.is_some()
            || common_down.is_some_and(|since| rig.now < since + seconds(60));
        let own = match (is_unfit, common_down) {
            (true, _) => Fitness::Unfit,
            (false, Some(_)) => Fitness::Unsure,
            (false, None) => Fitness::Fit,
        };
        own.min(self.by_role(service, database(instance)))
    }

    pub fn is_ordered_out(&self, service: &Service, instance: &'static str) -> bool {
        let own = self.standing(Some(service.name), instance);
        own.stopped || own.disabled || self.standing(None, instance).stopped
    }
}
