//! Which addresses the proxy may dial.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use crate::address::covers;

/// The proxy's own host.
#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Those of its interfaces.
    pub addresses: Vec<IpAddr>,
    pub listeners: Vec<SocketAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("it is this proxy's own listener")]
    Itself,
    #[error("another host may not redirect to a loopback or link-local address")]
    LocalFromAfar,
    #[error("it is not in redirect_allow")]
    NotAllowed,
}

impl Host {
    pub fn may_dial(&self, target: SocketAddr) -> Result<(), Forbidden> {
        let ip = reached(target.ip());
        let receives = |listener: &SocketAddr| {
            covers(listener.ip(), ip) && (!listener.ip().is_unspecified() || self.owns(ip))
        };
        if self
            .listeners
            .iter()
            .any(|listener| listener.port() == target.port() && receives(listener))
        {
            return Err(Forbidden::Itself);
        }
        Ok(())
    }

    /// `allow` is the file's `redirect_allow`.
    pub fn may_follow(
        &self,
        from: IpAddr,
        target: SocketAddr,
        allow: Option<&[IpNet]>,
    ) -> Result<(), Forbidden> {
        self.may_dial(target)?;
        let ip = reached(target.ip());
        let link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        if (ip.is_loopback() || link_local) && !self.owns(reached(from)) {
            return Err(Forbidden::LocalFromAfar);
        }
        if allow.is_some_and(|networks| !networks.iter().any(|network| network.contains(&ip))) {
            return Err(Forbidden::NotAllowed);
        }
        Ok(())
    }

    fn owns(&self, ip: IpAddr) -> bool {
        ip.is_loopback() || self.addresses.contains(&ip)
    }
}

/// Where the kernel really connects: a mapped address is IPv4, and the wildcard is loopback.
fn reached(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V4(any) if any.is_unspecified() => std::net::Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(any) if any.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    }
}
