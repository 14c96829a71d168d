//! What may happen in one step.

use tnsgate_routing::config::Role::{PhysicalStandby, Primary, SnapshotStandby};
use tnsgate_routing::order::{Order, Scope, Verb};

use super::model::{DATA_GUARD, INSTANCES, SERVICES, Seen, Signal, database};
use super::{Simulation, Step, shuffled_file};
use crate::rig::{Node, cutting_after, forced, scope, seconds};

pub fn within(scope: &Scope) -> impl Iterator<Item = &'static str> {
    INSTANCES.into_iter().filter(|instance| scope.covers(database(instance), Some(instance)))
}

impl Simulation {
    pub fn act(&mut self) -> Step {
        let mut step = Step::default();
        match self.dice.u8(..100) {
            0..18 => self.break_something(),
            18..40 => self.repair(),
            40..48 => self.change_roles(),
            48..56 => self.send_fan(&mut step),
            56..80 => self.command(&mut step),
            80..83 => self.catch_up(&mut step),
            83..87 => self.restart(&mut step),
            87..89 => {
                self.history.push("reload".into());
                self.rig.reload_unprobed(&shuffled_file(&mut self.dice));
            }
            _ => {
                let pause = self.pick([1, 6, 35]);
                self.history.push(format!("{pause} s pass"));
                self.rig.now += seconds(pause);
            }
        }
        step
    }

    fn pick<T>(&mut self, all: impl IntoIterator<Item = T>) -> T {
        self.dice.choice(Vec::from_iter(all)).unwrap()
    }

    fn break_something(&mut self) {
        let instance = self.pick(INSTANCES);
        let name = self.pick([instance, database(instance)]);
        let faults: [(_, fn(&mut Node)); 8] = [
            ("crashes", |node| (node.runs, node.listens) = (false, false)),
            ("vanishes", |node| (node.probe_fails, node.listens) = (true, false)),
            ("loses its listener", |node| node.listens = false),
            ("fails its probe", |node| node.probe_fails = true),
            ("is only mounted", |node| node.report.open = false),
            ("offers nothing", |node| node.report.services = Some([].into())),
            ("lags", |node| node.report.lag = Ok(seconds(16))),
            ("has no lag figure", |node| node.report.lag = Err("NULL".into())),
        ];
        let (what, fault) = self.pick(faults);
        self.history.push(format!("{name} {what}"));
        self.rig.edit(if what == "lags" { database(name) } else { name }, fault);
    }

    fn repair(&mut self) {
        let name = database(self.pick(INSTANCES));
        self.history.push(format!("{name} is repaired"));
        self.rig.edit(name, |node| {
            (node.runs, node.listens, node.probe_fails) = (true, true, false);
            (node.report.open, node.report.services) = (true, None);
            node.report.lag = Ok(seconds(15));
        });
    }

    fn change_roles(&mut self) {
        let reports = DATA_GUARD.map(|name| &self.rig.nodes[&format!("{name}1")].report);
        let newest = reports.iter().filter_map(|report| report.incarnation).max().unwrap();
        let name = self.pick(DATA_GUARD);
        let (what, role, incarnation) = self.pick([
            ("takes over in a switchover", Primary, newest),
            ("takes over in a switchover", Primary, newest),
            ("takes over in a failover", Primary, newest + 1),
            ("splits the brain", Primary, newest),
            ("is reinstated", PhysicalStandby, newest),
            ("becomes a snapshot standby", SnapshotStandby, newest),
        ]);
        self.history.push(format!("{name} {what}"));
        self.rig.edit("p s t", |node| {
            if node.database == name {
                (node.report.role, node.report.incarnation) = (role, Some(incarnation));
            } else if what.ends_with("switchover") {
                (node.report.role, node.report.incarnation) = (PhysicalStandby, Some(newest));
            } else if what.ends_with("failover") && node.report.role == Primary {
                (node.runs, node.listens) = (false, false);
            }
        });
    }

    fn send_fan(&mut self, step: &mut Step) {
        let service = self.pick(&SERVICES);
        let (instance, name) =
            (self.pick(service.instances()), self.pick([None, Some(service.name)]));
        let (status, age) =
            (self.pick(["up", "up", "down", "down reason=USER"]), self.pick([0, 0, 2, 9]));
        let kind = name.map_or("INSTANCE".into(), |name| format!("SERVICEMEMBER service={name}"));
        let words =
            format!("{kind} database={} instance={instance} status={status}", database(instance));
        self.history.push(format!("{words}, {age} s ago"));
        self.rig.fan(&words, age as i64);
        let (order, now) =
            ((self.rig.now.as_secs() - age, self.history.len() as u64), self.rig.now);
        let fan = &mut self.model.edit(name, instance).fan;
        let is_late = order < fan.order;
        if !is_late {
            *fan = Signal {
                order,
                down_since: (status != "up").then_some(now),
                is_planned: status.ends_with("USER"),
            };
        }
        self.reach("a FAN event out of order", is_late);
        step.cuts.extend((status == "down").then_some((name, instance)));
    }

    fn command(&mut self, step: &mut Step) {
        let service = self.pick(&SERVICES);
        let [one, other] = [(); 2].map(|()| self.pick(service.instances()));
        let place = |instance| scope(&format!("{}/{instance}", database(instance)));
        let unit = |instance| {
            if service.unit(instance) == instance {
                place(instance)
            } else {
                scope(database(instance))
            }
        };
        let (verb, name) = match self.dice.u8(..20) {
            0..3 => (Verb::Stop, Some(service.name)),
            3..8 => (Verb::Start, Some(service.name)),
            8 => (Verb::Disable, Some(service.name)),
            9..11 => (Verb::Enable, Some(service.name)),
            11 => (Verb::Stop, None),
            12..15 => (Verb::Start, None),
            _ => (Verb::Relocate(unit(other)), Some(service.name)),
        };
        let is_relocation = matches!(verb, Verb::Relocate(_));
        let scope = if is_relocation {
            unit(one)
        } else {
            self.pick([scope(""), scope(database(one)), place(one)])
        };
        let order = Order::new(verb, name, scope);
        let order = match self.dice.u8(..4) {
            0 => forced(order),
            1 if !is_relocation => cutting_after(3, order),
            _ => order,
        };
        let result = self.rig.try_order(&order);
        self.history.push(format!("{order:?}: {:?}", result.as_ref().map(|receipt| &receipt.said)));
        self.reach("a refused order", result.is_err());
        if result.is_err() {
            return;
        }
        self.reach("a relocation", is_relocation);
        step.moved = name.filter(|_| order.verb != Verb::Stop);
        for instance in within(&order.scope).filter(|one| service.pool.contains(database(one))) {
            self.note_order(&order, name, instance);
        }
    }

    fn note_order(&mut self, order: &Order, name: Option<&'static str>, instance: &'static str) {
        let (now, common) = (self.rig.now, self.model.standing(None, instance));
        let due = order.force.then_some(now).or(order.drain_timeout.map(|timeout| now + timeout));
        let own = self.model.edit(name, instance);
        match order.verb {
            Verb::Stop => (own.stopped, own.cut_due) = (true, due),
            Verb::Relocate(_) => own.cut_due = due,
            Verb::Disable => own.disabled = true,
            Verb::Enable if own.disabled => {
                (own.disabled, own.stopped, own.cut_due) = (false, false, None)
            }
            Verb::Enable => {}
            Verb::Start => {
                own.stopped = false;
                own.cut_due.take_if(|_| name.is_none() || !common.stopped);
                if own.fan.down_since.or(common.fan.down_since).is_some() {
                    let order =
                        (own.fan.order.0.max(common.fan.order.0), self.history.len() as u64);
                    own.fan = Signal { order, ..Signal::default() };
                }
            }
        }
        for service in SERVICES.iter().filter(|_| name.is_none()) {
            let own = self.model.edit(Some(service.name), instance);
            own.cut_due.take_if(|_| !own.stopped);
        }
    }

    fn catch_up(&mut self, step: &mut Step) {
        self.history.push("sessions drain and GoldenGate catches up".into());
        for (service, database) in self.rig.estate.drains_awaited() {
            self.rig.estate.observe_drained(&service, &database, self.rig.now);
        }
        self.rig.edit("a b c", |node| {
            (node.report.current_scn, node.report.applied) = (Some(1), [("rep".into(), 2)].into())
        });
        ["a1", "b1", "c1", "a1", "b1"].into_iter().for_each(|instance| self.rig.observe(instance));
        self.rig.edit("a b c", |node| node.report.applied.clear());
        step.has_caught_up = true;
    }

    fn restart(&mut self, step: &mut Step) {
        self.history.push("the agent restarts".into());
        // What only a probe's last answer showed is not stored.
        step.is_restart = true;
        for (instance, seen) in &mut self.model.seen {
            let node = &self.rig.nodes[*instance];
            step.is_restart &= if node.probe_fails {
                seen.closed_at.is_none() && !seen.offers_nothing
            } else {
                node.listens || !node.runs
            };
            *seen = Seen::default();
        }
        self.model.claims.values_mut().for_each(|claim| claim.lag_within_since = None);
        self.rig.restart_unprobed();
    }
}
