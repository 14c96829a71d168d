//! Where a client connects, and what it asks for.

use std::net::SocketAddr;

use tnsgate_tns::{Connect, ConnectError};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub address: SocketAddr,
    pub logon: Logon,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Logon {
    Service(String),
    /// A whole connect descriptor, sent as it is.
    Descriptor(String),
    /// No handshake.
    PlainTcp,
}

impl Target {
    pub fn service(address: SocketAddr, service: &str) -> Self {
        Self { address, logon: Logon::Service(service.to_owned()) }
    }

    pub fn descriptor(address: SocketAddr, descriptor: &str) -> Self {
        Self { address, logon: Logon::Descriptor(descriptor.to_owned()) }
    }

    pub fn plain_tcp(address: SocketAddr) -> Self {
        Self { address, logon: Logon::PlainTcp }
    }

    pub(crate) fn connect_packet(&self) -> Result<Option<Connect>, ConnectError> {
        let (host, port) = (self.address.ip(), self.address.port());
        let descriptor = match &self.logon {
            Logon::PlainTcp => return Ok(None),
            Logon::Descriptor(descriptor) => descriptor.clone(),
            // Everything that a driver sends, so that a proxy has as much to parse and log.
            Logon::Service(service) => format!(
                "(DESCRIPTION=(ADDRESS=(PROTOCOL=tcp)(HOST={host})(PORT={port}))\
                 (CONNECT_DATA=(SERVICE_NAME={service})\
                 (CID=(PROGRAM=tnsgate-loadgen)(HOST=client)(USER=loadgen))\
                 (CONNECTION_ID=dG5zZ2F0ZS1sb2FkZ2VuIQ==)))"
            ),
        };
        Connect::new(descriptor).map(Some)
    }
}
