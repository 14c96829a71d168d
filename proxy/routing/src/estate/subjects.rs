//! Which of the file's services and instances a FAN event is about.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::Estate;
use super::facts::InstanceFacts;
use crate::config::unknown;
use crate::fan::{Event, Kind};
use crate::names::Spot;
use crate::order::Scope;

impl Estate {
    /// The services that it is about, where `None` is all, and the places.
    pub(super) fn subjects(
        &self,
        event: &Event,
    ) -> Result<(Vec<Option<usize>>, Vec<Spot>), String> {
        let needed = |value: &Option<String>, key: &str| {
            value.clone().ok_or(format!("the event has no {key}"))
        };
        if event.kind == Kind::Node {
            return Ok((vec![None], self.instances_on(&needed(&event.host, "host")?)?));
        }
        let by_instance = matches!(event.kind, Kind::ServiceMember | Kind::Instance);
        let instance = by_instance.then(|| needed(&event.instance, "instance")).transpose()?;
        let database = if by_instance {
            event.database.clone()
        } else {
            Some(needed(&event.database, "database")?)
        };
        let scope = Scope { database: database.map(|name| self.database_called(name)), instance };
        let spot = self.names.find_scope(&self.config, &scope)?;
        let (Some(database), Kind::Service | Kind::ServiceMember) = (spot.0, event.kind) else {
            return Ok((vec![None], vec![spot]));
        };
        let name = needed(&event.service, "service")?.to_ascii_lowercase();
        let domain = event
            .db_domain
            .as_ref()
            .map(|domain| format!(".{}", domain.to_ascii_lowercase()))
            .unwrap_or_default();
        // Clusterware may add the database's domain to the name that clients use, or leave it out.
        let spellings =
            [&name, name.strip_suffix(&domain).unwrap_or(&name), &format!("{name}{domain}")];
        let services = spellings
            .iter()
            .map(|name| self.aliases.services(&self.config, database, name))
            .find(|services| !services.is_empty());
        let services = services.ok_or_else(|| {
            let pool = &self.pools[&self.config.databases[database].pool].services;
            unknown(
                "service",
                &name,
                pool.iter().map(|index| self.config.services[*index].name.as_str()),
            )
        })?;
        Ok((services.into_iter().map(Some).collect(), vec![spot]))
    }

    /// The file's name for a database that an event calls by its `DB_UNIQUE_NAME`.
    fn database_called(&self, name: String) -> String {
        let short = name.split('.').next().unwrap_or(&name);
        let by_probe = || {
            let has_name = |facts: &InstanceFacts| {
                facts
                    .report
                    .as_ref()
                    .and_then(|report| report.unique_name.as_ref())
                    .is_some_and(|own| own.eq_ignore_ascii_case(short))
            };
            self.facts.iter().position(|facts| facts.instances.iter().any(has_name))
        };
        let index =
            self.names.database(&name).or_else(|| self.names.database(short)).or_else(by_probe);
        index.map_or(name.clone(), |index| self.config.databases[index].name.clone())
    }

    /// By the host that the probe reports, or that of the listener's address.
    fn instances_on(&self, host: &str) -> Result<Vec<Spot>, String> {
        let (label, domain) = split_host(host);
        let (mut spots, mut domains) = (Vec::new(), BTreeSet::new());
        for (index, database) in self.config.databases.iter().enumerate() {
            for (position, (_, address)) in database.instances.iter().enumerate() {
                let report = self.facts[index].instances[position].report.as_ref();
                let names = report.and_then(|report| report.host.as_ref()).into_iter();
                let alike = names
                    .chain([&address.host])
                    .map(|name| split_host(name))
                    .filter(|own| own.0 == label);
                let own: Vec<_> = alike.map(|(_, domain)| domain).collect();
                let named = own.iter().flatten().next();
                if !own.is_empty() && (domain.is_none() || named.is_none() || own.contains(&domain))
                {
                    spots.push((Some(index), Some(position)));
                    domains.extend(named.cloned());
                }
            }
        }
        // Two sites may each have a db1, and the event must not take both down.
        if domain.is_none() && domains.len() > 1 {
            return Err(format!(
                "`{}` names hosts in several domains; its instances' own events will tell",
                host.escape_debug()
            ));
        }
        let all = self.config.databases.iter().flat_map(|database| &database.instances);
        let known = all.map(|(_, address)| address.host.as_str());
        if spots.is_empty() { Err(unknown("host", host, known)) } else { Ok(spots) }
    }
}

/// The node's name, which its VIP shares, and its domain.
fn split_host(name: &str) -> (String, Option<String>) {
    let name = name.to_ascii_lowercase();
    let (label, domain) = match name.split_once('.') {
        Some((label, domain)) if name.parse::<IpAddr>().is_err() => (label, Some(domain.into())),
        _ => (name.as_str(), None),
    };
    (label.strip_suffix("-vip").unwrap_or(label).into(), domain)
}
