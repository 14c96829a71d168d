//! The rules.

use std::collections::BTreeSet;

use tnsgate_routing::config::Role::Primary;
use tnsgate_routing::feed::ServiceState;

use super::actions::within;
use super::model::{DATA_GUARD, Fitness, INSTANCES, Model, SERVICES, Service, database};
use super::{Serving, Simulation, Step};

/// The distinct names passed to [`Simulation::reach`].
pub const STATES: usize = 13;

pub struct Snapshot {
    model: Model,
    serving: Serving,
    /// The database that the GoldenGate writer is waiting for.
    awaited: Option<String>,
}

fn units<'i>(service: &Service, instances: impl IntoIterator<Item = &'i str>) -> BTreeSet<&'i str> {
    instances.into_iter().map(|instance| service.unit(instance)).collect()
}

impl Simulation {
    pub fn snapshot(&self) -> Snapshot {
        let views = self.rig.table.services();
        let serving = SERVICES.iter().map(|service| {
            let view = views.iter().find(|view| view.name == service.name).unwrap();
            (service.name, view.instances.iter().flat_map(within).collect())
        });
        let mut decisions = self.rig.estate.overview(self.rig.now).decisions.into_iter();
        let moving = decisions.find(|decision| decision.state == ServiceState::Relocating);
        Snapshot {
            model: self.model.clone(),
            serving: serving.collect(),
            awaited: moving.and_then(|decision| decision.scope.database),
        }
    }

    pub fn check(&mut self, before: &Snapshot, step: Step) {
        let after = self.snapshot();
        assert_eq!(self.rig.stored, self.rig.estate.memory(), "a change was not stored");
        for service in &SERVICES {
            self.check_safety(service, &after.serving[service.name]);
            match service.cardinality {
                None => self.check_all_serve(service, &after.serving[service.name]),
                Some(cardinality) => {
                    self.check_slots(service, cardinality, (before, &after), &step)
                }
            }
        }
        let has_signal =
            INSTANCES.iter().any(|one| before.model.standing(None, one).fan.down_since.is_some());
        if step.is_restart && !has_signal {
            assert_eq!(before.serving, after.serving, "a restart changed the placement");
            self.reach("a restart", true);
        }
        if let Some(target) = &before.awaited {
            let admits = after.serving["writer"].iter().any(|one| database(one) == target);
            assert!(
                !admits || step.has_caught_up || step.moved == Some("writer"),
                "{target} admits too early"
            );
            self.reach("a finished hand-over", admits && step.has_caught_up);
        }
        let open = DATA_GUARD.into_iter().filter(|name| {
            self.model.open.contains(name) && self.model.claims[name].role == Primary
        });
        let (outdated, current): (Vec<_>, Vec<_>) =
            open.partition(|name| self.model.is_outdated(name));
        self.reach("a former primary that is back", !outdated.is_empty());
        self.reach("a split brain", current.len() > 1);
        self.check_cuts(&before.model, step);
    }

    fn check_safety(&mut self, service: &Service, serving: &BTreeSet<&'static str>) {
        let name = service.name;
        for instance in serving {
            assert_ne!(
                self.model.fitness(&self.rig, service, instance),
                Fitness::Unfit,
                "{name} on {instance}"
            );
            let own = self.model.standing(Some(name), instance);
            assert!(
                !own.disabled && !self.model.standing(None, instance).stopped,
                "{name} on {instance}"
            );
            let has_failure = service
                .instances()
                .any(|other| self.model.fitness(&self.rig, service, other) != Fitness::Fit);
            assert!(
                !own.stopped || service.has("preferred =") && has_failure,
                "{name} is stopped on {instance}"
            );
            self.reach("a stopped database as the last resort", own.stopped);
        }
        assert!(
            service.role != Some(Primary) || units(service, serving.clone()).len() <= 1,
            "two writers"
        );
        let chosen = self.rig.connect(&format!("(SERVICE_NAME={name})")).ok();
        assert_eq!(
            chosen.map(|chosen| serving.contains(&*chosen.instance.name)),
            serving.first().map(|_| true)
        );
    }

    fn check_all_serve(&mut self, service: &Service, serving: &BTreeSet<&'static str>) {
        let is_fallback = |instance: &str| {
            service.has("failover_primary") && self.model.claims[database(instance)].role == Primary
        };
        let has_member = serving.iter().any(|instance| !is_fallback(instance));
        for instance in service.instances() {
            let can = self.model.fitness(&self.rig, service, instance) == Fitness::Fit
                && !self.model.is_ordered_out(service, instance);
            if is_fallback(instance) && has_member {
                assert!(!serving.contains(instance), "the primary reads beside a standby");
            } else {
                assert!(
                    !can || serving.contains(instance),
                    "{} could run on {instance}",
                    service.name
                );
            }
        }
        self.reach("reads on the primary", !has_member && !serving.is_empty());
    }

    fn check_slots(
        &mut self,
        service: &Service,
        cardinality: usize,
        (before, after): (&Snapshot, &Snapshot),
        step: &Step,
    ) {
        let (name, model) = (service.name, &self.model);
        let (old, new) = (&before.serving[name], units(service, after.serving[name].clone()));
        assert!(new.len() <= cardinality, "{name} runs on {new:?}");
        let is_fit =
            |instance: &&'static str| model.fitness(&self.rig, service, instance) == Fitness::Fit;

        let was_whole = units(service, old.clone()).len() == cardinality
            && old.iter().all(|one| !before.model.is_ordered_out(service, one));
        // A stop on one RAC instance leaves the database to the fate of the others.
        let siblings = service
            .instances()
            .filter(|one| old.iter().any(|held| service.unit(held) == service.unit(one)));
        let must_stay =
            was_whole && step.moved != Some(name) && Vec::from_iter(siblings).iter().all(is_fit);
        let has_newcomer = !new.is_subset(&units(service, old.clone()));
        assert!(!(must_stay && has_newcomer), "{name} moved from {old:?} to {new:?} without cause");

        let is_held = |instance| {
            let (node, fans) = (
                &self.rig.nodes[instance],
                [Some(name), None].map(|name| model.standing(name, instance).fan),
            );
            model.is_ordered_out(service, instance)
                || !node.listens && node.runs && !node.probe_fails
                || fans.iter().any(|fan| fan.is_planned && fan.down_since.is_some())
        };
        let is_free =
            !service.instances().any(is_held) && (name != "writer" || after.awaited.is_none());
        let able = units(service, service.instances().filter(is_fit)).len();
        assert!(!is_free || new.len() >= able.min(cardinality), "{name} runs only on {new:?}");

        self.reach("a failover", has_newcomer && step.moved.is_none());
        self.reach(
            "a stop without a stand-in",
            must_stay && new.len() < cardinality && able > cardinality,
        );
    }

    fn check_cuts(&mut self, before: &Model, mut step: Step) {
        let now = self.rig.now;
        let standings = self.model.standings.iter_mut();
        let due = standings.filter_map(|(key, standing)| {
            standing.cut_due.take_if(|due| *due <= now).map(|_| *key)
        });
        let due = Vec::from_iter(due);
        self.reach("a cut by order", !due.is_empty());
        step.cuts.extend(due);
        let mut allowed = step.cuts.clone();
        for service in &SERVICES {
            for instance in service.instances() {
                let name = database(instance);
                let (claim, key) = (&self.model.claims[name], (Some(service.name), instance));
                let is_lost = !service.accepts(claim.role) || self.model.is_outdated(name);
                let must = is_lost && before.by_role(service, name) == Fitness::Fit;
                // A dispute between two open primaries proves neither's sessions wrong.
                allowed.extend(
                    (is_lost || claim.is_contested && !self.model.open.contains(name))
                        .then_some(key),
                );
                step.cuts.extend(must.then_some(key));
                self.reach("a cut for a lost role", must);
            }
        }
        [&mut allowed, &mut step.cuts]
            .into_iter()
            .for_each(|cuts| cuts.retain(|(name, _)| *name != Some("uncut")));
        let mut made = BTreeSet::new();
        for cut in self.rig.cuts.drain(..) {
            let service =
                SERVICES.iter().find(|service| Some(service.name) == cut.service.as_deref());
            let reached = within(&cut.scope)
                .filter(|one| service.is_none_or(|service| service.pool.contains(database(one))));
            made.extend(reached.map(|instance| (service.map(|service| service.name), instance)));
        }
        assert!(made.is_subset(&allowed), "cut {made:?}, with cause only for {allowed:?}");
        assert!(made.is_superset(&step.cuts), "cut {made:?}, and not all of {:?}", step.cuts);
    }
}
