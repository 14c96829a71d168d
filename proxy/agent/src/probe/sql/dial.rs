//! From an instance's address to its ACCEPT.

use std::net::{IpAddr, SocketAddr};

use bytes::BytesMut;
use tnsgate_routing::HostPort;
use tnsgate_tns::{Connect, Handshake, Step};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::fault::Fault;
use crate::probe::context::Context;
use crate::probe::plan::{Siblings, Target};

const ACCEPT_FLAGS_AT: usize = 22;
const NATIVE_SERVICES_REQUIRED: u8 = 0x10;

pub struct Reached {
    pub socket: TcpStream,
    pub accept: BytesMut,
    /// The request named the instance.
    pub is_pinned: bool,
    /// The address is a SCAN, which stands for a whole cluster.
    pub is_any_instance: bool,
}

/// An instance's name in the file may be a mere label, so INSTANCE_NAME is sent only where the
/// address proves not to be enough.
pub async fn dial(
    context: &Context,
    target: &Target,
    service: &str,
    driver_request: &Connect,
) -> Result<Reached, Fault> {
    let request = |is_pinned: bool| {
        let instance = is_pinned.then_some(&*target.name.instance);
        let connect =
            driver_request.with_descriptor(descriptor(&target.address, service, instance));
        connect.map(Handshake::new).map_err(Fault::other)
    };
    let mut is_pinned = target.siblings == Siblings::AtSameAddress;
    let mut handshake = request(is_pinned)?;
    let (mut address, mut redirected_by) = (target.address.clone(), None);
    loop {
        let (mut socket, peer) = open(context, &address, redirected_by).await?;
        match converse(&mut socket, &mut handshake).await? {
            Answer::Redirected(_) if !is_pinned && target.siblings != Siblings::None => {
                is_pinned = true;
                handshake = request(is_pinned)?;
            }
            Answer::Redirected(next) => (address, redirected_by) = (next, Some(peer.ip())),
            Answer::Accepted(accept) => {
                let is_any_instance = redirected_by.is_some() && !is_pinned;
                return Ok(Reached { socket, accept, is_pinned, is_any_instance });
            }
        }
    }
}

fn descriptor(HostPort { host, port }: &HostPort, service: &str, instance: Option<&str>) -> String {
    let instance = instance.map(|name| format!("(INSTANCE_NAME={name})")).unwrap_or_default();
    format!(
        "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST={host})(PORT={port}))\
         (CONNECT_DATA=(SERVICE_NAME={service}){instance}(SERVER=DEDICATED)\
         (CID=(PROGRAM=tnsgate-agent)(HOST=)(USER=))))"
    )
}

async fn open(
    context: &Context,
    address: &HostPort,
    redirected_by: Option<IpAddr>,
) -> Result<(TcpStream, SocketAddr), Fault> {
    let fault = |cause: &dyn std::fmt::Display| Fault::other(format_args!("{address}: {cause}"));
    let mut last = fault(&"it has no address");
    for peer in context.resolver.cached(address).await.map_err(|error| fault(&error))? {
        let allowed = match redirected_by {
            Some(from) => context.may_follow(from, peer),
            None => context.may_dial(peer),
        };
        last = match allowed {
            Err(forbidden) => fault(&forbidden),
            Ok(()) => match timeout(context.settings().timeout, TcpStream::connect(peer)).await {
                Ok(Ok(socket)) => return Ok((socket, peer)),
                Ok(Err(error)) => fault(&error),
                Err(_) => Fault::Silent,
            },
        };
    }
    Err(last)
}

enum Answer {
    Accepted(BytesMut),
    Redirected(HostPort),
}

async fn converse(socket: &mut TcpStream, handshake: &mut Handshake) -> Result<Answer, Fault> {
    let mut input = BytesMut::new();
    socket.set_nodelay(true).map_err(Fault::other)?;
    socket.write_all(&handshake.begin()).await.map_err(Fault::other)?;
    loop {
        match handshake.advance(&mut input).map_err(Fault::other)? {
            Step::Receive => {
                if socket.read_buf(&mut input).await.map_err(Fault::other)? == 0 {
                    return Err(Fault::other("the listener closed the connection"));
                }
            }
            Step::Resend => socket.write_all(&handshake.packets()).await.map_err(Fault::other)?,
            Step::Dial { host, port } => return Ok(Answer::Redirected(HostPort { host, port })),
            Step::Refused(code) => return Err(Fault::refused(code)),
            // The driver would panic on it.
            Step::Accepted(accept) if requires_native_services(&accept) => {
                return Err(Fault::other(
                    "the database requires native encryption or checksums, which the SQL probe \
                     lacks; use a probe `command`",
                ));
            }
            Step::Accepted(accept) => return Ok(Answer::Accepted(accept)),
        }
    }
}

fn requires_native_services(accept: &[u8]) -> bool {
    accept.get(ACCEPT_FLAGS_AT).is_some_and(|flags| flags & NATIVE_SERVICES_REQUIRED != 0)
}
