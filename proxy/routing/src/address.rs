//! `host:port` as the file gives it.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// A name in lower case, or an address without brackets.
    pub host: String,
    pub port: u16,
}

impl HostPort {
    /// The address, unless the host is a name.
    pub fn literal(&self) -> Option<SocketAddr> {
        self.host.parse::<IpAddr>().ok().map(|ip| SocketAddr::new(ip, self.port))
    }

    /// Whether listeners on the two would compete for a connection.
    pub fn overlaps(&self, other: &Self) -> bool {
        if self.port != other.port || self.port == 0 {
            return false;
        }
        match (self.literal(), other.literal()) {
            (Some(one), Some(other)) => {
                covers(one.ip(), other.ip()) || covers(other.ip(), one.ip())
            }
            _ => self.host == other.host,
        }
    }
}

/// Whether a socket bound to `bound` takes connections to `local`, an address of its own host.
pub(crate) fn covers(bound: IpAddr, local: IpAddr) -> bool {
    let (bound, local) = (bound.to_canonical(), local.to_canonical());
    bound == local || bound.is_unspecified() && (bound.is_ipv6() || local.is_ipv4())
}

impl From<SocketAddr> for HostPort {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.literal() {
            Some(address) => address.fmt(f),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl FromStr for HostPort {
    /// The likely fix.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.starts_with('(') || text.contains('/') {
            return Err("give only the host and port, as in \"db1.example.com:1521\"".into());
        }
        if text.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok() {
            return Err(
                "an IPv6 address goes in brackets, then the port, as in \"[2001:db8::1]:1521\""
                    .into(),
            );
        }
        let Some((host, port)) = text.rsplit_once(':') else {
            return Err("it needs a host and a port, as in \"db1.example.com:1521\"".into());
        };
        let port = port.trim().parse().map_err(|_| "the port must be a number up to 65535")?;
        let host = host.trim();
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let looks_numeric = host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let host = match format!("{host}:0").parse::<SocketAddr>() {
            Ok(address) => address.ip().to_string(),
            Err(_) if !looks_numeric && host.len() <= 254 && host.strip_suffix('.').unwrap_or(host).split('.').all(is_label) => host.to_ascii_lowercase(),
            Err(_) => return Err("the host must be a name, an IPv4 address or an IPv6 address in brackets; 0.0.0.0 listens on all".into()),
        };
        Ok(Self { host, port })
    }
}
