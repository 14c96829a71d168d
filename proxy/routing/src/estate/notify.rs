//! Taking in FAN events, which come in any order.

use std::time::Duration;

use super::Estate;
use super::marks::borrowed;
use super::memory::{Fan, FanState};
use crate::fan::{Event, Kind, Status};
use crate::names::{Spot, unknown};
use crate::order::{Receipt, Scope};

/// An `up` event can be lost. After this many seconds a probe that finds the instance open, and
/// offering the service, outranks the `down`.
const BELIEVED_FOR: u64 = 60;
/// A clock further ahead than this would keep later events out.
const MAX_AHEAD: Duration = Duration::from_secs(60);

impl Estate {
    /// After an error nothing has changed.
    pub fn fan(&mut self, event: &Event, now: Duration) -> Result<Receipt, String> {
        let (services, spots) = self.subjects(event)?;
        let state = match event.status {
            Status::Unknown => {
                return Ok(Receipt {
                    said: vec!["an unknown status changes nothing".into()],
                    ..Receipt::default()
                });
            }
            // A node that is up has yet to start its instances.
            Status::Up if event.kind == Kind::Node => {
                return Ok(Receipt {
                    said: vec!["its instances report for themselves".into()],
                    ..Receipt::default()
                });
            }
            Status::Up => FanState::Up,
            _ if event.is_planned() => FanState::Stopped,
            _ => FanState::Failed,
        };
        let sent = event.time.filter(|time| *time <= now + MAX_AHEAD);
        let fan = Fan { state, sent: sent.unwrap_or(now).as_secs(), received: now.as_secs() };
        let mut receipt = Receipt::default();
        for (service, spot) in
            services.iter().flat_map(|service| spots.iter().map(move |spot| (*service, *spot)))
        {
            let what = service
                .map_or("every service", |index| &self.config.services[index].name)
                .to_owned();
            let is_news = self.mark_fan(service, spot, fan, now);
            let effect = match (state, is_news) {
                (_, false) => "has had a newer event",
                (FanState::Up, _) => "is up",
                (FanState::Stopped, _) => "is draining",
                (FanState::Failed, _) => "is down",
            };
            receipt.said.push(format!("{what} on {} {effect}", self.config.scope(spot)));
            // Even after a newer `up`, older sessions died with the instance. A timestamp is in
            // whole seconds, and so stands for the end of its second.
            if state == FanState::Failed {
                let before = sent.map(|_| Duration::from_secs(fan.sent + 1));
                self.cut(service, spot, before, "an unplanned FAN down event".into(), now);
            }
            self.changes.hurry.extend(self.config.scope(spot).database);
        }
        self.changes.notices.extend(receipt.said.iter().map(|said| format!("FAN: {said}")));
        Ok(receipt)
    }

    /// An operator's start outranks the events so far.
    pub(super) fn forget_fan(&mut self, service: Option<usize>, spot: Spot, now: Duration) {
        for spot in self.instances_in(service, spot) {
            let path = self.path(spot);
            let (common, own) = (
                self.common.fan.get(&borrowed(&path)),
                self.signals(service).fan.get(&borrowed(&path)),
            );
            if (common.state, own.state) != (FanState::Up, FanState::Up) {
                self.mark_fan(
                    service,
                    spot,
                    Fan {
                        state: FanState::Up,
                        sent: common.sent.max(own.sent),
                        received: now.as_secs(),
                    },
                    now,
                );
            }
        }
    }

    pub(super) fn expire_fan(&mut self, database: usize, position: usize, started: Duration) {
        let (facts, spot) =
            (&self.facts[database].instances[position], (Some(database), Some(position)));
        if facts.out.is_some() || facts.probe != super::facts::ProbeState::Answering {
            return;
        }
        let (number, lists_services) =
            (self.names.instances_of(database).start + position as u32, facts.offers().is_some());
        let path = [self.facts[database].key.as_str(), &facts.key];
        let offered = self.signalled.iter().filter(|service| {
            lists_services && self.services[**service].offers.by.contains(&number)
        });
        let marks = offered
            .map(|service| (Some(*service), &self.services[*service].memory.signals))
            .chain([(None, &self.common)]);
        let is_old = |fan: &Fan| {
            fan.state != FanState::Up && started.as_secs() >= fan.received + BELIEVED_FOR
        };
        let old: Vec<_> = marks
            .map(|(service, signals)| (service, signals.fan.get(&path)))
            .filter(|(_, fan)| is_old(fan))
            .collect();
        for (service, fan) in old {
            self.mark_fan(service, spot, Fan { state: FanState::Up, ..fan }, started);
            self.say(format!(
                "the probe of {} outranks a FAN down event that no up event followed",
                self.config.scope(spot)
            ));
        }
    }

    /// Says whether it was the newest event for any instance there.
    fn mark_fan(&mut self, service: Option<usize>, spot: Spot, fan: Fan, now: Duration) -> bool {
        let mut is_news = false;
        for (database, position) in self.instances_in(service, spot) {
            let (path, before) = (
                self.path((database, position)),
                database.map(|index| (index, self.instance_states(index))),
            );
            let (marks, path) = (&mut self.signals(service).fan, borrowed(&path));
            if fan.sent >= marks.get(&path).sent {
                marks.set(&path, fan);
                is_news = true;
                self.touch(service, database);
                before
                    .into_iter()
                    .for_each(|(index, before)| self.announce_instances(index, &before, now));
            }
        }
        self.signalled.extend(service);
        is_news
    }

    fn instances_in(&self, service: Option<usize>, (database, instance): Spot) -> Vec<Spot> {
        let pool =
            service.map(|index| &self.config.pools[&self.config.services[index].placement.pool]);
        let databases =
            database.map_or_else(|| pool.cloned().unwrap_or_default(), |index| vec![index]);
        let all = databases.into_iter().flat_map(|index| {
            (0..self.facts[index].instances.len())
                .map(move |position| (Some(index), Some(position)))
        });
        all.filter(|(_, position)| instance.is_none() || instance == *position).collect()
    }

    /// The services that it is about, where `None` is all, and the places.
    fn subjects(&self, event: &Event) -> Result<(Vec<Option<usize>>, Vec<Spot>), String> {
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
            let has_name = |facts: &super::facts::InstanceFacts| {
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
        let is_address = |name: &str| name.parse::<std::net::IpAddr>().is_ok();
        let short = |name: &str| {
            let label =
                if is_address(name) { name } else { name.split('.').next().unwrap_or(name) }
                    .to_ascii_lowercase();
            label.strip_suffix("-vip").unwrap_or(&label).to_owned()
        };
        let (wanted, mut spots, mut hosts) =
            (short(host), Vec::new(), std::collections::BTreeSet::new());
        for (index, (database, facts)) in self.config.databases.iter().zip(&self.facts).enumerate()
        {
            for (position, ((_, address), facts)) in
                database.instances.iter().zip(&facts.instances).enumerate()
            {
                let name = facts.report.as_ref().and_then(|report| report.host.as_deref());
                if name.into_iter().chain([address.host.as_str()]).any(|name| short(name) == wanted)
                {
                    spots.push((Some(index), Some(position)));
                    hosts.insert(
                        name.unwrap_or(&address.host).to_ascii_lowercase().replacen("-vip", "", 1),
                    );
                }
            }
        }
        // Two sites may each have a db1, and the event must not take both down.
        let domains: std::collections::BTreeSet<_> = hosts
            .iter()
            .filter_map(|name| name.split_once('.').map(|(_, domain)| domain))
            .collect();
        if domains.len() > 1 {
            return Err(format!(
                "`{}` names hosts in several domains; its instances' own events will tell",
                host.escape_debug()
            ));
        }
        let known = self
            .config
            .databases
            .iter()
            .flat_map(|database| &database.instances)
            .map(|(_, address)| address.host.as_str());
        if spots.is_empty() { Err(unknown("host", host, known)) } else { Ok(spots) }
    }
}
