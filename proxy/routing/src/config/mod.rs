//! The configuration file, checked and typed.

mod parse;
mod source;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

use crate::HostPort;

pub use parse::state_dir;
pub use source::Finding;

/// Ten times the size of a file with Oracle's documented 10,000 services and 10,000 instances.
pub const MAX_FILE_SIZE: usize = 32 << 20;
/// Oracle's limit on a qualified service name.
pub const MAX_NAME_LEN: usize = 250;

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub process: Process,
    pub region: Option<String>,
    pub limits: Limits,
    pub listeners: Vec<Listener>,
    pub databases: Vec<Database>,
    /// Indexes into `databases`, by the name of their pool.
    pub pools: BTreeMap<Option<String>, Vec<usize>>,
    pub services: Vec<Service>,
    /// What is allowed but probably not meant.
    pub warnings: Vec<Finding>,
}

/// The settings that a reload cannot change.
#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub state_dir: PathBuf,
    pub fast_path: FastPath,
    pub io: Io,
    pub workers: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Limits {
    /// For a client to send its whole request.
    pub inbound_timeout: Duration,
    /// For one instance to answer, while there is another to try.
    pub instance_timeout: Duration,
    /// For all attempts together.
    pub connect_timeout: Duration,
    /// Silence before the first keepalive probe.
    pub keepalive: Duration,
    pub redirect_allow: Option<Vec<IpNet>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Listener {
    pub address: HostPort,
    pub queuesize: u32,
    pub protocol: Protocol,
    pub service: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Database {
    pub name: String,
    /// In lower case, as is the region.
    pub pool: Option<String>,
    pub region: Option<String>,
    pub role: Role,
    pub instances: Vec<(String, HostPort)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    pub name: String,
    pub placement: Placement,
    pub mode: Mode,
    pub network_name: NetworkName,
}

/// Where a service may run. Services that agree on this share their lists of instances.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Placement {
    pub pool: Option<String>,
    pub role: Option<Role>,
    /// Indexes into [`Config::databases`].
    pub preferred: Option<Vec<usize>>,
    pub failover_primary: bool,
    pub locality: Locality,
    pub region_failover: bool,
    pub port: Option<u16>,
    /// That of the listeners which reach it.
    pub protocol: Protocol,
}

/// The service name that back ends get.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum NetworkName {
    #[default]
    AsSent,
    Everywhere(String),
    PerDatabase(BTreeMap<String, String>),
}

impl Service {
    /// The names that clients may use, in lower case. As in GDS, a name with a domain stands alone.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let name = self.name.to_ascii_lowercase();
        let pool = self.placement.pool.as_ref().filter(|_| !name.contains('.'));
        let qualified = pool.map(|pool| format!("{name}.{pool}.oradbcloud"));
        std::iter::once(name).chain(qualified)
    }
}

/// A setting that is one of a few words.
trait Keyword: Copy + 'static {
    const WORDS: &[(&str, Self)];
}

macro_rules! keywords {
    ($($name:ident { $($variant:ident = $word:literal),+ })+) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $name { $($variant),+ }

        impl Keyword for $name {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }
    )+};
}

keywords! {
    FastPath { Auto = "auto", Splice = "splice", Sockmap = "sockmap", Off = "off" }
    Io { Auto = "auto", Uring = "uring", Epoll = "epoll" }
    Protocol { Tns = "tns", Tcp = "tcp" }
    Mode { Relay = "relay", Redirect = "redirect" }
    Locality { Anywhere = "anywhere", LocalOnly = "local_only" }
    Role {
        Primary = "primary",
        PhysicalStandby = "physical_standby",
        LogicalStandby = "logical_standby",
        SnapshotStandby = "snapshot_standby",
        TrueCache = "true_cache"
    }
}
