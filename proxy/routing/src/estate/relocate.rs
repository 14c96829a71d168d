//! Moving a service's slot to another database or instance, on an operator's order.

use std::time::Duration;

use super::Estate;
use super::out::{Health, Out};
use super::place::Placer;
use super::slots::Slots;
use crate::config::Fit;
use crate::names::Spot;
use crate::order::{Order, Receipt, Scope};

/// The slots among databases, or with a database's index those among its instances.
#[derive(Clone, Copy)]
struct Level(Option<usize>);

impl Level {
    fn spot(self, index: usize) -> Spot {
        self.0.map_or((Some(index), None), |database| (Some(database), Some(index)))
    }

    fn index(self, (database, instance): Spot) -> Option<usize> {
        if self.0.is_some() { instance } else { database }
    }

    fn slots<'e>(self, placer: &Placer<'e>) -> Option<Slots<'e>> {
        self.0.map_or_else(|| placer.slots(), |database| placer.instance_slots(database))
    }

    fn health(self, placer: &Placer, index: usize) -> Health {
        self.0.map_or_else(
            || placer.health(index),
            |database| Health::of(placer.outs(database, false)[index]),
        )
    }
}

impl Estate {
    pub(super) fn relocate(
        &mut self,
        service: usize,
        own: Spot,
        target: &Scope,
        order: &Order,
        receipt: &mut Receipt,
        now: Duration,
    ) -> Result<(), String> {
        let mut target = target.clone();
        if target.instance.is_some() && target.database.is_none() {
            target.database = self.config.scope(own).database;
        }
        let target = self.names.find_scope(&self.config, &target)?;
        self.check_listed(service, target)?;
        let by_instance = own.1.or(target.1).is_some();
        if by_instance && own.0.zip(target.0).is_some_and(|(one, other)| one != other) {
            return Err("relocate between databases, or between the instances of one database, but not both at once".into());
        }
        let level = Level(own.0.or(target.0).filter(|_| by_instance));
        let (name, placer) = (&self.config.services[service].name, Placer::new(self, service));
        let slots = level.slots(&placer).ok_or_else(|| match level.0 {
            None => format!("{name} prefers every database of its pool, so it has nowhere to move; stop it on one instead"),
            Some(_) => format!("{name} runs on every instance of that database, so it has nowhere to move; stop it on one instead"),
        })?;
        let (from, to) = match (level.index(own), level.index(target)) {
            (Some(only), None) if !slots.holds(only) => (None, Some(only)),
            pair => pair,
        };
        let only_holder = (slots.holders.len() == 1).then(|| slots.holders[0]);
        let from = from.or(only_holder).ok_or_else(|| format!("{name} runs in several places; say which it is to leave, with --old-db or --old-instance"))?;
        if !slots.holds(from) {
            return Err(format!("{name} is not placed on {}", self.config.scope(level.spot(from))));
        }
        let distance = |spare| match level.0 {
            None => placer.distance(from, spare),
            Some(_) => level.health(&placer, spare).can_stand_in().then_some(0),
        };
        let to = to
            .or_else(|| slots.spare(distance))
            .ok_or_else(|| format!("nothing can take {name} over; `explain` says why"))?;
        if slots.holds(to) {
            return Err(format!(
                "{name} is already placed on {}",
                self.config.scope(level.spot(to))
            ));
        }
        self.move_slot(service, level, (from, to), order, receipt, now)?;
        self.leave_sessions(Some(service), level.spot(from), order, receipt, now);
        Ok(())
    }

    /// For a start on a database or instance that holds no slot.
    pub(super) fn take_vacant_slot(
        &mut self,
        service: usize,
        spot: Spot,
        order: &Order,
        receipt: &mut Receipt,
        now: Duration,
    ) -> Result<(), String> {
        let Some(database) = spot.0 else { return Ok(()) };
        for level in [Level(None), Level(Some(database))] {
            let placer = Placer::new(self, service);
            let (Some(slots), Some(to)) = (level.slots(&placer), level.index(spot)) else {
                continue;
            };
            if slots.holds(to) || level.0.is_none() && placer.fit(to) == Fit::Fallback {
                continue;
            }
            let vacant = slots
                .holders
                .iter()
                .find(|holder| level.health(&placer, **holder) < Health::Waiting);
            let from = *vacant.ok_or("its cardinality is met; use relocate to move it there")?;
            self.move_slot(service, level, (from, to), order, receipt, now)?;
        }
        Ok(())
    }

    fn move_slot(
        &mut self,
        service: usize,
        level: Level,
        (from, to): (usize, usize),
        order: &Order,
        receipt: &mut Receipt,
        now: Duration,
    ) -> Result<(), String> {
        let config = self.config.clone();
        let (name, placer) = (&config.services[service].name, Placer::new(self, service));
        let [from_scope, to_scope] = [from, to].map(|index| config.scope(level.spot(index)));
        let Some(mut slots) =
            level.slots(&placer).filter(|slots| slots.lists().all().any(|listed| listed == to))
        else {
            return Err(format!("{to_scope} is neither preferred nor available for {name}"));
        };
        if !level.health(&placer, to).can_stand_in() {
            let (database, position) = level.0.map_or((to, 0), |database| (database, to));
            let why = placer.outs(database, false)[position]
                .filter(|out| *out != Out::Starting)
                .map(|out| self.describe(service, database, position, out));
            return Err(format!(
                "{to_scope} cannot take {name}: {}",
                why.as_deref().unwrap_or("it serves only while no replica can")
            ));
        }
        slots.replace(from, to);
        let moves = slots.moves(|index| {
            level.0.map_or_else(
                || &self.facts[index].key,
                |database| &self.facts[database].instances[index].key,
            )
        });
        match level.0 {
            Some(database) => {
                _ = self.services[service]
                    .memory
                    .instances
                    .insert(self.facts[database].key.clone(), moves)
            }
            None => {
                self.begin_handover(service, (from, to), order, receipt, now)?;
                self.services[service].memory.databases = moves;
            }
        }
        self.call_off_cuts(service, level.spot(to));
        receipt.said.push(format!("{name} moves from {from_scope} to {to_scope}"));
        receipt.target = Some(to_scope);
        Ok(())
    }
}
