//! An agent and a proxy, wired through JSON, with made-up databases and a made-up clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tnsgate_routing::config::{Role, StopOption};
use tnsgate_routing::estate::{Estate, Hook, Memory};
use tnsgate_routing::fan::Event;
use tnsgate_routing::feed::Cut;
use tnsgate_routing::order::{Order, Receipt, Scope, Verb};
use tnsgate_routing::report::{Reading, Report};
use tnsgate_routing::{Candidate, Config, NoRoute, Table};
use tnsgate_tns::Request;

pub const TICK: Duration = Duration::from_millis(100);

/// The pools of Oracle's examples. Each instance has the name of its database and a number.
pub const GG: &str = "
a = { region = 'east', goldengate = true, instances = { a1 = 'a1:1' }, PROBE }
b = { region = 'west', goldengate = true, instances = { b1 = 'b1:1' }, PROBE }
c = { region = 'west', goldengate = true, instances = { c1 = 'c1:1' }, PROBE }";
pub const DG: &str = "
p = { region = 'east', instances = { p1 = 'p1:1', p2 = 'p2:1' }, PROBE }
s = { region = 'east', role = 'physical_standby', instances = { s1 = 's1:1' }, PROBE }
t = { region = 'west', role = 'physical_standby', instances = { t1 = 't1:1' }, PROBE }";
pub const RAC: &str = "r = { instances = { r1 = 'r1:1', r2 = 'r2:1', r3 = 'r3:1' }, PROBE }";

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// `service` is the body of the service `app`, and may go on with other sections.
pub fn file(databases: &str, service: &str) -> String {
    let databases = databases.replace("PROBE", "probe = { command = 'probe' }");
    format!(
        "region = 'east'\n[[listener]]\naddress = '127.0.0.1:0'\n[database]\n{databases}\n[service.app]\n{service}"
    )
}

pub fn config(file: &str) -> Arc<Config> {
    Config::parse(file.as_bytes()).unwrap().into()
}

pub fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

/// From "", "database" or "database/instance".
pub fn scope(text: &str) -> Scope {
    let mut names = text.split('/').map(|name| (!name.is_empty()).then(|| name.to_owned()));
    Scope { database: names.next().flatten(), instance: names.next().flatten() }
}

pub fn order(verb: Verb, place: &str) -> Order {
    Order::new(verb, Some("app"), scope(place))
}

pub fn relocation(from: &str, to: &str) -> Order {
    order(Verb::Relocate(scope(to)), from)
}

pub fn of_all(verb: Verb, place: &str) -> Order {
    Order::new(verb, None, scope(place))
}

pub fn forced(order: Order) -> Order {
    Order { force: true, ..order }
}

pub fn cutting_after(timeout: u64, order: Order) -> Order {
    Order {
        drain_timeout: Some(seconds(timeout)),
        stop_option: Some(StopOption::Immediate),
        ..order
    }
}

/// What the probes of one instance find.
#[derive(Debug, Clone)]
pub struct Node {
    pub database: String,
    pub listens: bool,
    pub runs: bool,
    pub probe_fails: bool,
    pub report: Report,
}

pub struct Rig {
    pub estate: Estate,
    pub table: Table,
    pub now: Duration,
    /// By instance.
    pub nodes: BTreeMap<String, Node>,
    /// As the agent was last told to store it.
    pub stored: Memory,
    pub proxy_is_away: bool,
    /// Whether a writer's sessions outlive the failure of their database.
    pub sessions_survive: bool,
    pub cuts: Vec<Cut>,
    pub events: Vec<Event>,
    pub notices: Vec<String>,
    pub hooks: Vec<Hook>,
}

impl Rig {
    pub fn new(databases: &str, service: &str) -> Self {
        Self::of(&file(databases, service), |_| {})
    }

    /// Everything is up and without lag, but for what `prepare` changes.
    pub fn of(file: &str, prepare: impl Fn(&mut Node)) -> Self {
        let (config, now) = (config(file), seconds(1_800_000_000));
        let mut nodes = BTreeMap::new();
        for database in &config.databases {
            let report = Report { lag: Ok(Duration::ZERO), ..Report::of(database.role) };
            let mut node = Node {
                database: database.name.clone(),
                listens: true,
                runs: true,
                probe_fails: false,
                report,
            };
            prepare(&mut node);
            nodes.extend(database.instances.iter().map(|(name, _)| (name.clone(), node.clone())));
        }
        let mut rig = Self {
            table: Table::build(&config, None),
            estate: Estate::new(config, Memory::default(), now),
            now,
            nodes,
            stored: Memory::default(),
            proxy_is_away: false,
            sessions_survive: false,
            cuts: Vec::new(),
            events: Vec::new(),
            notices: Vec::new(),
            hooks: Vec::new(),
        };
        rig.probe();
        rig
    }

    pub fn settle(&mut self) {
        if !self.estate.is_probed() {
            return;
        }
        let changes = self.estate.settle(self.now);
        if changes.table && !self.proxy_is_away {
            let feed = through_json(&self.estate.feed(self.table.feed_version() + 1));
            self.cuts.extend(feed.cuts.clone());
            feed.cuts.last().into_iter().for_each(|cut| self.estate.cuts_done(cut.id));
            self.table = self.table.fed(feed.into(), self.now).unwrap();
        }
        if changes.memory {
            self.stored = self.estate.memory();
        }
        changes.loads.iter().for_each(|loads| self.table.report(&through_json(loads)));
        self.events.extend(changes.events);
        self.notices.extend(changes.notices);
        self.hooks.extend(changes.hooks);
        let awaited = if self.sessions_survive { Vec::new() } else { self.estate.drains_awaited() };
        for (service, database) in awaited {
            let alarms = self.estate.overview(self.now).alarms;
            if alarms.iter().any(|alarm| alarm.starts_with(&format!("{service} is failing over"))) {
                self.estate.observe_drained(&service, &database, self.now);
                self.settle();
            }
        }
    }

    /// Without settling.
    pub fn observe(&mut self, instance: &str) {
        let node = &self.nodes[instance];
        let reading = match node {
            Node { probe_fails: true, .. } => Reading::Failed("ORA-28001".into()),
            Node { runs: false, .. } => Reading::Closed("ORA-01034".into()),
            _ => Reading::Report(node.report.clone().into()),
        };
        let answer = if node.listens { Ok(()) } else { Err("refused".into()) };
        self.estate.observe(&node.database, instance, reading, self.now, self.now);
        self.estate.observe_listener(&node.database, instance, answer, self.now);
    }

    /// One tick later, a round of all probes.
    pub fn probe(&mut self) {
        self.now += TICK;
        for instance in Vec::from_iter(self.nodes.keys().cloned()) {
            self.observe(&instance);
        }
        self.estate.tick(self.now);
        self.settle();
    }

    pub fn wait(&mut self, count: u64) -> &mut Self {
        (0..count * 10).for_each(|_| self.probe());
        self
    }

    /// `names` are of databases or instances, with spaces between.
    pub fn edit(&mut self, names: &str, edit: impl Fn(&mut Node)) -> &mut Self {
        for name in names.split(' ') {
            let named =
                self.nodes.iter_mut().filter(|(key, node)| *key == name || node.database == name);
            assert_ne!(named.map(|(_, node)| edit(node)).count(), 0, "{name}");
        }
        self
    }

    pub fn change(&mut self, names: &str, edit: impl Fn(&mut Node)) -> &mut Self {
        self.edit(names, edit).probe();
        self
    }

    pub fn down(&mut self, names: &str) -> &mut Self {
        self.change(names, |node| (node.listens, node.runs) = (false, false))
    }

    pub fn up(&mut self, names: &str) -> &mut Self {
        self.change(names, |node| (node.listens, node.runs) = (true, true))
    }

    pub fn role(&mut self, names: &str, role: Role) -> &mut Self {
        self.change(names, |node| node.report.role = role)
    }

    pub fn lag(&mut self, names: &str, lag: u64) -> &mut Self {
        self.change(names, |node| node.report.lag = Ok(seconds(lag)))
    }

    pub fn offer(&mut self, names: &str, services: &[&str]) -> &mut Self {
        let services: BTreeSet<_> = services.iter().map(ToString::to_string).collect();
        self.change(names, |node| node.report.services = Some(services.clone()))
    }

    pub fn try_order(&mut self, order: &Order) -> Result<Receipt, String> {
        let before = (self.estate.memory(), self.estate.feed(0));
        let result = self.estate.order(order, self.now);
        self.settle();
        if result.is_err() {
            assert_eq!(before, (self.estate.memory(), self.estate.feed(0)), "refused: {order:?}");
        }
        result
    }

    #[track_caller]
    pub fn order(&mut self, order: Order) -> &mut Self {
        self.try_order(&order).unwrap();
        self
    }

    #[track_caller]
    pub fn refuses(&mut self, order: Order, why: &str) -> &mut Self {
        let refusal = self.try_order(&order).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
        self
    }

    /// `words` are a callout's, sent `age` seconds ago.
    pub fn try_fan(&mut self, words: &str, age: i64) -> Result<Receipt, String> {
        let event = Event::parse(&[words], &jiff::tz::TimeZone::UTC).unwrap().unwrap();
        let time = Some(seconds(self.now.as_secs().saturating_add_signed(-age)));
        let result = self.estate.fan(&Event { time, ..event }, self.now, self.now);
        self.settle();
        result
    }

    #[track_caller]
    pub fn fan(&mut self, words: &str, age: i64) -> &mut Self {
        self.try_fan(words, age).unwrap();
        self
    }

    pub fn restart_unprobed(&mut self) -> &mut Self {
        self.estate =
            Estate::new(self.estate.config().clone(), through_json(&self.stored), self.now);
        self
    }

    pub fn restart(&mut self) -> &mut Self {
        self.restart_unprobed().probe();
        self
    }

    pub fn reload_unprobed(&mut self, file: &str) -> &mut Self {
        let config = config(file);
        self.table = Table::build(&config, Some(&self.table));
        self.estate.reload(config, self.now);
        self
    }

    pub fn reload(&mut self, file: &str) -> &mut Self {
        self.reload_unprobed(file).probe();
        self
    }

    pub fn connect(&self, connect_data: &str) -> Result<&Candidate, NoRoute> {
        let descriptor = format!("(CONNECT_DATA={connect_data})");
        let request = Request::parse(descriptor.as_bytes()).unwrap();
        Ok(self.table.select(&request, None)?.next(self.now).unwrap())
    }

    /// The instances that get connections as sessions pile up, with spaces between.
    pub fn eligible(&self, connect_data: &str) -> String {
        let chosen = (0..64).map_while(|_| self.connect(connect_data).ok());
        let leases: Vec<_> =
            chosen.map(|chosen| tnsgate_routing::Lease::new(&chosen.instance)).collect();
        let names: BTreeSet<_> =
            leases.iter().map(|lease| lease.instance().name.as_str()).collect();
        Vec::from_iter(names).join(" ")
    }

    #[track_caller]
    pub fn serves(&mut self, instances: &str) -> &mut Self {
        assert_eq!(self.eligible("(SERVICE_NAME=app)"), instances);
        self
    }

    #[track_caller]
    pub fn serves_for(&mut self, connect_data: &str, instances: &str) -> &mut Self {
        assert_eq!(self.eligible(connect_data), instances);
        self
    }

    /// Since the last call, each as "service on scope".
    #[track_caller]
    pub fn has_cut(&mut self, expected: &[&str]) -> &mut Self {
        let name =
            |cut: Cut| format!("{} on {}", cut.service.as_deref().unwrap_or("all"), cut.scope);
        assert_eq!(Vec::from_iter(self.cuts.drain(..).map(name)), expected);
        self
    }

    #[track_caller]
    pub fn has_said(&mut self, words: &str) -> &mut Self {
        assert!(self.notices.iter().any(|notice| notice.contains(words)), "{:?}", self.notices);
        self
    }
}
