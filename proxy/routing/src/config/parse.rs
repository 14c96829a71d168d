//! The keys of the file, their defaults, and the rules between them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

use super::source::{Item, Result, Section, Source};
use super::{
    Config, Database, FastPath, Finding, Io, Limits, Listener, Locality, Mode, NetworkName,
    Placement, Process, Protocol, Role, Service,
};
use crate::{HostPort, placement};

const TOP_KEYS: &[&str] = &[
    "region",
    "state_dir",
    "fast_path",
    "io",
    "workers",
    "inbound_timeout",
    "instance_timeout",
    "connect_timeout",
    "keepalive",
    "redirect_allow",
    "listener",
    "database",
    "service",
];
const LISTENER_KEYS: &[&str] = &["address", "queuesize", "protocol", "service"];
const DATABASE_KEYS: &[&str] = &["pool", "region", "role", "instances", "probe"];
const PROBE_KEYS: &[&str] = &["user", "password_file", "service"];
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
const HOUR: Duration = Duration::from_secs(3600);

impl Config {
    pub fn parse(file: &[u8]) -> Result<Self> {
        let source = Source::parse(file)?;
        let top = source.root().section(TOP_KEYS, |_| None)?;
        let mut reader = Reader {
            config: Self {
                process: process(&top)?,
                region: top.optional("region", lower_name)?,
                limits: limits(&top)?,
                listeners: Vec::new(),
                databases: Vec::new(),
                pools: BTreeMap::new(),
                services: Vec::new(),
                warnings: Vec::new(),
            },
            databases: HashMap::new(),
            primaries: HashMap::new(),
            services: HashMap::new(),
            has_database: HashMap::new(),
        };
        for database in at_least_one(&top, "database", "[database.NAME]", Item::entries)? {
            reader.database(database)?;
        }
        for service in at_least_one(&top, "service", "[service.NAME]", Item::entries)? {
            reader.service(service)?;
        }
        for listener in at_least_one(&top, "listener", "[[listener]]", |item| Ok(item.list()))? {
            reader.listener(listener)?;
        }
        Ok(reader.config)
    }
}

/// That one setting, from a file that may be wrong elsewhere.
pub fn state_dir(file: &[u8]) -> Result<PathBuf> {
    let (source, _) = Source::parse_leniently(file)?;
    read_state_dir(
        source
            .root()
            .entries()?
            .into_iter()
            .find(|item| item.key.eq_ignore_ascii_case("state_dir")),
    )
}

fn read_state_dir(item: Option<Item>) -> Result<PathBuf> {
    Ok(item.map(Item::text).transpose()?.unwrap_or("/var/lib/tnsgate").into())
}

fn at_least_one<'s>(
    top: &Section<'s>,
    key: &str,
    header: &str,
    read: impl FnOnce(Item<'s>) -> Result<Vec<Item<'s>>>,
) -> Result<Vec<Item<'s>>> {
    top.optional(key, read)?.filter(|items| !items.is_empty()).ok_or_else(|| Finding {
        line: None,
        message: format!("there is no {key}; add a {header} section"),
    })
}

fn process(top: &Section) -> Result<Process> {
    Ok(Process {
        state_dir: read_state_dir(top.get("state_dir"))?,
        fast_path: top.optional("fast_path", Item::keyword)?.unwrap_or(FastPath::Auto),
        io: top.optional("io", Item::keyword)?.unwrap_or(Io::Auto),
        workers: top.optional("workers", |item| item.number(1..=1024))?.map(|count| count as usize),
    })
}

fn limits(top: &Section) -> Result<Limits> {
    let time = |key, least_ms, default_s| {
        let given =
            top.optional(key, |item| item.duration(Duration::from_millis(least_ms)..=HOUR))?;
        Ok(given.unwrap_or(Duration::from_secs(default_s)))
    };
    Ok(Limits {
        inbound_timeout: time("inbound_timeout", 10, 60)?,
        // Room for one lost SYN, which costs a second.
        instance_timeout: time("instance_timeout", 10, 3)?,
        // Below the 20 s after which drivers give up by default.
        connect_timeout: time("connect_timeout", 10, 15)?,
        keepalive: time("keepalive", 1000, 60)?,
        redirect_allow: top
            .optional("redirect_allow", |item| item.list().into_iter().map(network).collect())?,
    })
}

fn network(item: Item) -> Result<IpNet> {
    let text = item.text()?;
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        item.finding(format!("{text:?} is no network; write it as in \"10.1.0.0/16\""))
    })
}

fn lower_name(item: Item) -> Result<String> {
    item.name().map(str::to_ascii_lowercase)
}

fn address(item: Item) -> Result<HostPort> {
    let text = item.text().map_err(|_| {
        item.finding(format!(
            "`{}` must be a host and port in quotes, as in \"db1.example.com:1521\"",
            item.key
        ))
    })?;
    text.parse().map_err(|fix| item.finding(format!("bad address {text:?}: {fix}")))
}

/// A section below the top, with fixes for two mistakes that TOML invites.
fn subsection<'s>(item: Item<'s>, known: &[&str]) -> Result<Section<'s>> {
    item.section(known, |unknown| {
        if TOP_KEYS.iter().any(|key| unknown.key.eq_ignore_ascii_case(key)) {
            return Some("it belongs at the top of the file, before the first [section]".into());
        }
        let is_section = unknown.entries().is_ok_and(|entries| {
            entries.iter().all(|entry| entry.is_table() || known.contains(&entry.key))
        });
        is_section.then(|| {
            format!("a name with dots goes in quotes, as in \"{}.{}\"", item.key, unknown.key)
        })
    })
}

struct Reader {
    config: Config,
    /// Indexes by lower-case name.
    databases: HashMap<String, usize>,
    services: HashMap<String, usize>,
    /// By pool.
    primaries: HashMap<Option<String>, Vec<usize>>,
    /// Remembered, because thousands of services may share one placement in a large pool.
    has_database: HashMap<Placement, bool>,
}

impl Reader {
    fn database(&mut self, item: Item) -> Result<()> {
        const EXAMPLE: &str = "instances = { orcl1 = \"db1.example.com:1521\" }";
        let section = subsection(item, DATABASE_KEYS)?;
        let listed = section.required("instances", EXAMPLE)?;
        if !listed.is_table() || listed.entries()?.is_empty() {
            return Err(listed.finding(format!("name each instance, as in {EXAMPLE}")));
        }
        let instance = |item: Item| match address(item)? {
            HostPort { port: 0, .. } => {
                Err(item.finding("port 0 cannot be dialled; listeners usually have 1521"))
            }
            address => Ok((item.key_as_name()?.to_owned(), address)),
        };
        let database = Database {
            name: item.key_as_name()?.into(),
            pool: section.optional("pool", lower_name)?,
            region: section.optional("region", lower_name)?,
            role: section.optional("role", Item::keyword)?.unwrap_or(Role::Primary),
            instances: listed.entries()?.into_iter().map(instance).collect::<Result<_>>()?,
        };
        if let Some(probe) =
            section.optional("probe", |probe| probe.section(PROBE_KEYS, |_| None))?
        {
            self.config.warnings.push(probe.header.finding(
                "`probe` has no effect: routing follows the roles that this file declares",
            ));
        }
        let index = self.config.databases.len();
        self.databases.insert(database.name.to_ascii_lowercase(), index);
        self.config.pools.entry(database.pool.clone()).or_default().push(index);
        let primaries = self.primaries.entry(database.pool.clone()).or_default();
        primaries.extend((database.role == Role::Primary).then_some(index));
        self.config.databases.push(database);
        Ok(())
    }

    fn service(&mut self, item: Item) -> Result<()> {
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
        let has_database = self
            .has_database
            .entry(service.placement.clone())
            .or_insert_with(|| !placement::tiers(&self.config, &service.placement).is_empty());
        if !*has_database {
            self.config.warnings.push(item.finding(format!(
                "no database has the role and region that `{}` needs, so its clients get ORA-12514",
                service.name
            )));
        }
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

    fn listener(&mut self, item: Item) -> Result<()> {
        let section = subsection(item, LISTENER_KEYS)?;
        let address = address(section.required("address", "address = \"0.0.0.0:1521\"")?)?;
        let mut taken = self.config.listeners.iter().map(|other| &other.address);
        if let Some(other) = taken.find(|other| other.overlaps(&address)) {
            return Err(section.finding(
                "address",
                format!("the listeners on {other} and {address} would share clients; remove one (0.0.0.0 takes all of IPv4, and [::] takes IPv4 too)"),
            ));
        }
        let protocol = section.optional("protocol", Item::keyword)?.unwrap_or(Protocol::Tns);
        if protocol == Protocol::Tcp {
            section.required("service", "service = \"NAME\", since plain TCP clients name none; for Oracle Net, remove `protocol`")?;
        }
        let service = section.optional("service", |item| self.default_service(item, protocol))?;
        let queuesize =
            section.optional("queuesize", |item| item.number(1..=1 << 20))?.unwrap_or(8000);
        self.config.listeners.push(Listener { address, queuesize, protocol, service });
        Ok(())
    }

    fn default_service(&mut self, item: Item, protocol: Protocol) -> Result<String> {
        let name = item.name()?;
        let Some(index) = self.services.get(&name.to_ascii_lowercase()) else {
            return Err(item.unknown(
                "service",
                name,
                self.config.services.iter().map(|service| service.name.as_str()),
            ));
        };
        let service = &mut self.config.services[*index];
        if service.mode == Mode::Redirect {
            return Err(item.finding(format!("a redirect cannot tell a client which service to ask for; give `{name}` mode = \"relay\"")));
        }
        if protocol == Protocol::Tcp {
            service.placement.protocol = protocol;
        }
        Ok(name.into())
    }
}
