//! Random failures, changes of role and commands, with the rules checked after every step.

mod actions;
mod checks;
mod model;

use std::collections::{BTreeMap, BTreeSet};

use crate::rig::{DG, GG, RAC, Rig, file};
use model::{Model, SERVICES};

const SEEDS: u64 = 150;
const STEPS: usize = 200;

/// The instances that take each service's connections.
type Serving = BTreeMap<&'static str, BTreeSet<&'static str>>;

struct Simulation {
    rig: Rig,
    model: Model,
    dice: fastrand::Rng,
    history: Vec<String>,
    reached: BTreeMap<&'static str, usize>,
}

/// What the step in hand allows or demands.
#[derive(Default)]
struct Step {
    /// The service that an operator has moved or started.
    moved: Option<&'static str>,
    /// A service, or all, and an instance.
    cuts: BTreeSet<(Option<&'static str>, &'static str)>,
    is_restart: bool,
    has_caught_up: bool,
}

/// The order of the lines sets every index, and must not matter.
fn shuffled_file(dice: &mut fastrand::Rng) -> String {
    let pools = [(DG, "pst"), (GG, "abc"), (RAC, "r")]
        .map(|(databases, pool)| databases.replace("PROBE", &format!("pool = '{pool}', PROBE")));
    let mut databases = Vec::from_iter(pools.iter().flat_map(|pool| pool.lines()));
    let mut services = SERVICES.each_ref().map(|service| {
        let role = service.role.map(|role| format!("role = '{role}'")).unwrap_or_default();
        format!(
            "[service.{}]\npool = '{}'\n{role}\n{}\n",
            service.name, service.pool, service.options
        )
    });
    dice.shuffle(&mut databases);
    dice.shuffle(&mut services);
    file(&databases.join("\n"), "").replace("[service.app]", &services.concat())
}

impl Simulation {
    fn reach(&mut self, state: &'static str, is_reached: bool) {
        *self.reached.entry(state).or_default() += usize::from(is_reached);
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.history.join("\n"));
            for service in &SERVICES {
                for verdict in self.rig.estate.explain(service.name).unwrap_or_default() {
                    eprintln!("{} on {}: {}", service.name, verdict.instance, verdict.reason);
                }
            }
        }
    }
}

#[test]
fn the_rules_hold_after_every_step() {
    let mut reached = BTreeMap::new();
    for seed in 0..SEEDS {
        let mut dice = fastrand::Rng::with_seed(seed);
        let rig = Rig::of(&shuffled_file(&mut dice), |node| {
            (node.report.dbid, node.report.incarnation) = (Some(1), Some(1))
        });
        let history = vec![format!("seed {seed}")];
        let mut simulation = Simulation { rig, model: Model::default(), dice, history, reached };
        simulation.model.learn(&simulation.rig);
        for _ in 0..STEPS {
            let before = simulation.snapshot();
            let step = simulation.act();
            simulation.rig.probe();
            simulation.model.learn(&simulation.rig);
            simulation.check(&before, step);
        }
        reached = std::mem::take(&mut simulation.reached);
    }
    assert!(
        reached.len() == checks::STATES && reached.values().all(|count| *count >= 10),
        "{reached:#?}"
    );
}
