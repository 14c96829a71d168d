//! A `[service.NAME]` section.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{HOUR, Reader, lower_name, subsection};
use crate::config::source::{Item, Result, Section};
use crate::config::{Config, Locality, Mode, NetworkName, Placement, Protocol, Role, Service};
use crate::placement;

const SERVICE_KEYS: &[&str] = &[
    "pool",
    "role",
    "preferred",
    "lag",
    "failover_primary",
    "locality",
    "region_failover",
    "mode",
    "port",
    "network_name",
];

impl Reader {
    pub(super) fn service(&mut self, item: Item) -> Result<()> {
        let section = subsection(item, SERVICE_KEYS)?;
        let placement = self.placement(&section)?;
        let service = Service {
            name: item.key_as_name()?.into(),
            mode: section.optional("mode", Item::keyword)?.unwrap_or(Mode::Relay),
            network_name: section
                .optional("network_name", |item| self.network_name(item, &placement.pool))?
                .unwrap_or_default(),
            placement,
        };
        if service.mode == Mode::Redirect && service.network_name != NetworkName::AsSent {
            return Err(section.finding("network_name", "redirect mode cannot deliver `network_name`, because some drivers ignore a changed descriptor; remove it or use mode = \"relay\""));
        }
        if let Some(lag) = section
            .get("lag")
            .filter(|lag| !lag.text().is_ok_and(|text| text.eq_ignore_ascii_case("any")))
        {
            lag.duration(Duration::ZERO..=HOUR * 24 * 30)?;
            self.config.warnings.push(lag.finding("`lag` has no effect: nothing measures it, so a standby serves however far behind it is"));
        }
        let doubt = self
            .doubts
            .entry(service.placement.clone())
            .or_insert_with(|| doubt(&self.config, &service.placement));
        self.config
            .warnings
            .extend(doubt.map(|doubt| item.finding(format!("`{}` {doubt}", service.name))));
        for name in service.names() {
            if let Some(other) = self.services.insert(name.clone(), self.config.services.len()) {
                return Err(item.finding(format!(
                    "`{name}` already names service `{}`; rename one",
                    self.config.services[other].name
                )));
            }
        }
        self.config.services.push(service);
        Ok(())
    }

    fn placement(&self, section: &Section) -> Result<Placement> {
        let listed = section.get("preferred").map(Item::list);
        let pool =
            self.pool(section, listed.as_ref().and_then(|listed| listed.first().copied()))?;
        let member = |item: Item| self.member(item, item.name()?, &pool);
        let preferred: Option<BTreeSet<_>> =
            listed.map(|listed| listed.into_iter().map(member).collect()).transpose()?;
        if preferred.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(section.finding(
                "preferred",
                "`preferred` is empty; leave it out to use every database of the pool",
            ));
        }
        let placement = Placement {
            role: section.optional("role", Item::keyword)?,
            preferred: preferred.map(Vec::from_iter),
            failover_primary: section.optional("failover_primary", Item::flag)?.unwrap_or(false),
            locality: section.optional("locality", Item::keyword)?.unwrap_or(Locality::Anywhere),
            region_failover: section.optional("region_failover", Item::flag)?.unwrap_or(false),
            port: section
                .optional("port", |item| item.number(1..=u16::MAX.into()))?
                .map(|port| port as u16),
            protocol: Protocol::Tns,
            pool,
        };
        if let (Some(Role::Primary), [one, other, ..]) =
            (placement.role, &self.primaries[&placement.pool][..])
        {
            let [one, other] = [one, other].map(|index| &self.config.databases[*index].name);
            return Err(section.finding("role", format!("`{one}` and `{other}` are both primary in this service's pool, so writes could go to either; give one a standby `role`, or a `pool` of its own")));
        }
        if placement.failover_primary
            && !matches!(placement.role, Some(Role::PhysicalStandby | Role::TrueCache))
        {
            return Err(section.finding(
                "failover_primary",
                "`failover_primary` needs role = \"physical_standby\" or \"true_cache\"",
            ));
        }
        if placement.region_failover && placement.locality != Locality::LocalOnly {
            return Err(section
                .finding("region_failover", "`region_failover` needs locality = \"local_only\""));
        }
        Ok(placement)
    }

    /// The pool that a service names, or else the only one it can mean.
    fn pool(&self, section: &Section, first_preferred: Option<Item>) -> Result<Option<String>> {
        let named = || self.config.pools.keys().flatten().map(String::as_str);
        if let Some(item) = section.get("pool") {
            let pool = Some(lower_name(item)?);
            return if self.config.pools.contains_key(&pool) {
                Ok(pool)
            } else {
                Err(item.unknown("pool", item.name()?, named()))
            };
        }
        if let Some(item) = first_preferred {
            return Ok(self.config.databases[self.find_database(item, item.name()?)?].pool.clone());
        }
        match self.config.pools.first_key_value() {
            Some((pool, _)) if self.config.pools.len() == 1 => Ok(pool.clone()),
            _ => Err(section.header.finding(format!(
                "there are several pools, so say which one `{}` uses, as in pool = \"{}\"",
                section.header.key,
                named().next().unwrap_or_default()
            ))),
        }
    }

    fn find_database(&self, item: Item, name: &str) -> Result<usize> {
        let known = self.config.databases.iter().map(|database| database.name.as_str());
        self.databases
            .get(&name.to_ascii_lowercase())
            .copied()
            .ok_or_else(|| item.unknown("database", name, known))
    }

    fn member(&self, item: Item, name: &str, pool: &Option<String>) -> Result<usize> {
        let index = self.find_database(item, name)?;
        if self.config.databases[index].pool != *pool {
            return Err(item.finding(format!("database `{name}` is not in this service's pool; change the `pool` of one or the other")));
        }
        Ok(index)
    }

    fn network_name(&self, item: Item, pool: &Option<String>) -> Result<NetworkName> {
        if !item.is_table() {
            return Ok(NetworkName::Everywhere(item.name()?.into()));
        }
        let entry = |entry: Item| {
            let database =
                &self.config.databases[self.member(entry, entry.key_as_name()?, pool)?];
            Ok((database.name.clone(), entry.name()?.to_owned()))
        };
        item.entries()?.into_iter().map(entry).collect::<Result<_>>().map(NetworkName::PerDatabase)
    }
}

/// What is allowed about a placement, but probably not meant.
fn doubt(config: &Config, placement: &Placement) -> Option<&'static str> {
    let roles: Vec<_> = placement::tiers(config, placement)
        .into_iter()
        .flatten()
        .map(|index| config.databases[index].role)
        .collect();
    if roles.is_empty() {
        Some("has no database with its role and region, so its clients get ORA-12514")
    } else if placement.role.is_none()
        && roles.contains(&Role::Primary)
        && roles.iter().any(|role| *role != Role::Primary)
    {
        Some(
            "has no `role`, so its sessions go to the primary and to standbys alike; for writes add role = \"primary\"",
        )
    } else if placement.locality == Locality::LocalOnly && config.region.is_none() {
        Some("is local_only, but this host has no `region`; set one at the top of the file")
    } else {
        None
    }
}
