//! Where the file lets a service run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Config, Locality, Protocol, Role};

/// Indexes of databases, or of one database's instances.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lists {
    /// Their count is the cardinality.
    pub preferred: Vec<usize>,
    pub available: Vec<usize>,
}

/// What a database's role makes it to a service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Member,
    /// It serves only while no member can.
    Fallback,
    Wrong,
}

/// Where a service may run. Services that agree on this share their lists of instances.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Placement {
    pub pool: Option<String>,
    pub role: Option<Role>,
    /// `None` prefers every database of the pool.
    pub databases: Option<Lists>,
    /// By database. One that is not here runs the service on every instance.
    pub instances: BTreeMap<usize, Lists>,
    pub lag: Option<Duration>,
    pub failover_primary: bool,
    pub locality: Locality,
    pub region_failover: bool,
    pub port: Option<u16>,
    /// That of the listeners which reach it.
    pub protocol: Protocol,
}

impl Lists {
    pub fn all(&self) -> impl Iterator<Item = usize> {
        self.preferred.iter().chain(&self.available).copied()
    }
}

impl Placement {
    /// The databases that may fit, given those of the pool that are `primaries`.
    pub fn considered(&self, config: &Config, primaries: &[usize]) -> Vec<usize> {
        let Some(lists) = &self.databases else { return config.pools[&self.pool].clone() };
        let unlisted = if self.failover_primary { primaries } else { &[] }.iter().copied();
        lists
            .all()
            .chain(unlisted.filter(|index| lists.all().all(|listed| listed != *index)))
            .collect()
    }

    /// Whether some role would make it fit. Any database of the pool may become the primary that a
    /// standby service falls back on.
    pub fn may_fit(&self, config: &Config, database: usize) -> bool {
        [Role::Primary, self.role.unwrap_or(Role::Primary)]
            .iter()
            .any(|role| self.fit(config, database, *role) != Fit::Wrong)
    }

    pub fn describe_misfit(&self, role: Role) -> String {
        match self.role {
            Some(wanted) if wanted != role => {
                format!("its role is {role}, and the service needs {wanted}")
            }
            None if role == Role::SnapshotStandby => {
                "a snapshot standby serves only services that name its role".into()
            }
            _ => "it is not in the service's lists".into(),
        }
    }

    pub fn fit(&self, config: &Config, database: usize, role: Role) -> Fit {
        let lists = self.databases.as_ref();
        let is_listed = lists.is_none_or(|lists| lists.all().any(|listed| listed == database));
        let is_spare = lists.is_some_and(|lists| lists.available.contains(&database));
        let database = &config.databases[database];
        match (self.role, role) {
            _ if database.pool != self.pool => Fit::Wrong,
            (Some(Role::PhysicalStandby), Role::Primary) if self.failover_primary => Fit::Fallback,
            _ if !is_listed => Fit::Wrong,
            (Some(Role::TrueCache), Role::Primary) if self.failover_primary => Fit::Fallback,
            // What is written there is thrown away when it turns back into a standby.
            (None, Role::SnapshotStandby) => Fit::Wrong,
            // The source of a reader farm takes reads only while no replica qualifies.
            (None, _) if is_spare && self.lag.is_some() && !database.is_replica(role) => {
                Fit::Fallback
            }
            (wanted, _) if wanted.is_none_or(|wanted| wanted == role) => Fit::Member,
            _ => Fit::Wrong,
        }
    }
}
