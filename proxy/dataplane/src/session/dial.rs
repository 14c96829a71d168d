//! The back end's side of the handshake: try instances until one accepts.

use std::io;
use std::net::SocketAddr;

use bytes::BytesMut;
use socket2::{Domain, Socket, Type};
use tnsgate_daemon::ping::is_local_shortage;
use tnsgate_routing::config::{Limits, Protocol};
use tnsgate_routing::trust::Forbidden;
use tnsgate_routing::{Candidate, HostPort, Lease, Route, Selection};
use tnsgate_tns::{Connect, ConnectError, Handshake, HandshakeError, Request, Step, ora};
use tokio::time::{Instant, timeout_at};

use super::record::Record;
use crate::link::Link;
use crate::shared::Shared;

#[derive(Clone, Copy)]
pub enum Opening<'c> {
    Plain,
    OracleNet {
        connect: &'c Connect,
        request: &'c Request<'c>,
        /// The listener's default, if that is what routed the client.
        implied_service: Option<&'c str>,
    },
}

/// A connection with nothing in flight, and the bytes that start the session.
pub struct Backend {
    pub link: Link,
    pub lease: Lease,
    pub for_client: BytesMut,
    pub for_server: BytesMut,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("ORA-{0:05}")]
    Refused(u32),
    #[error("no answer in time")]
    Silent,
    #[error("its name does not resolve")]
    Unresolved,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Protocol(#[from] HandshakeError),
    #[error(transparent)]
    Request(#[from] ConnectError),
    #[error("not dialled: {0}")]
    Forbidden(#[from] Forbidden),
    #[error("redirect to {}: {}", .0.to_string().escape_debug(), .1)]
    Redirected(HostPort, Box<Failure>),
}

impl Failure {
    fn ora(&self) -> Option<u32> {
        match self {
            // 0 would tell the client that it had pinged.
            Self::Refused(error) => Some(*error).filter(|error| *error != 0),
            Self::Redirected(_, failure) => failure.ora(),
            _ => None,
        }
    }

    /// Whether the next client would fail here too. A client's own request may have caused the
    /// listener to hang up or misbehave, but the probe that follows corrects that within a second.
    fn means_down(&self) -> bool {
        match self {
            Self::Io(error) => !is_local_shortage(error),
            Self::Silent
            | Self::Unresolved
            | Self::Protocol(HandshakeError::Reply(_))
            | Self::Forbidden(_) => true,
            Self::Refused(_) | Self::Protocol(_) | Self::Request(_) | Self::Redirected(..) => false,
        }
    }
}

/// Starts to connect. The first send waits for the outcome.
fn open(address: SocketAddr, protocol: Protocol) -> io::Result<Link> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    if protocol == Protocol::Tns {
        // The last ACK of TCP's handshake then rides with the CONNECT.
        socket.set_tcp_quickack(false)?;
    }
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(Link::new(socket)),
    }
}

/// The error is the ORA number for the client: a back end's own, if one gave any.
pub async fn dial(
    shared: &Shared,
    limits: &Limits,
    mut selection: Selection<'_>,
    opening: Opening<'_>,
    record: &mut Record<'_>,
) -> Result<Backend, u32> {
    let dialler = Dialler { shared, limits, opening, route: selection.route };
    let mut deadline = Instant::now() + limits.connect_timeout;
    let mut refusal = ora::NO_HANDLER;
    while let Some(candidate) = selection.next(shared.uptime()) {
        let (endpoint, mut lease) = (&candidate.endpoint, Lease::new(&candidate.instance));
        if !endpoint.is_up() {
            // Only those thought dead are left, and they share one turn.
            deadline = deadline.min(Instant::now() + limits.instance_timeout);
        }
        let addresses = endpoint.resolved();
        let mut down = Some(Failure::Unresolved);
        if addresses.is_empty() {
            record.attempted(candidate, None, Failure::Unresolved);
        }
        for (index, address) in addresses.iter().copied().enumerate() {
            let started = Instant::now();
            let is_last = index + 1 == addresses.len() && !selection.has_alternative();
            let until =
                if is_last { deadline } else { deadline.min(started + limits.instance_timeout) };
            let failure = match dialler.attempt(candidate, address, until).await {
                Ok((link, reached, for_client)) => {
                    if endpoint.served() {
                        shared.announce_up(endpoint);
                    }
                    let moved = (reached != address)
                        .then(|| selection.route.instance_at(reached))
                        .flatten();
                    if let Some(instance) = moved {
                        lease = Lease::new(instance);
                    }
                    record.connected(moved.unwrap_or(&candidate.instance), reached, link.socket());
                    return Ok(Backend { link, lease, for_client, for_server: BytesMut::new() });
                }
                Err(failure) => failure,
            };
            record.attempted(candidate, Some(address), &failure);
            refusal = failure.ora().unwrap_or(refusal);
            if failure.ora() == Some(ora::UNKNOWN_SERVICE) {
                selection.route.exclude(candidate, shared.uptime());
            }
            let was_refused = failure.ora().is_some();
            // Silence during what was left of the client's time proves nothing.
            let was_hurried =
                matches!(failure, Failure::Silent) && until - started < limits.instance_timeout;
            down = (failure.means_down() && !was_hurried).then_some(failure);
            if down.is_some() {
                endpoint.demote(address);
            }
            // Its other addresses lead to the same answer.
            if was_refused || Instant::now() >= deadline {
                break;
            }
        }
        if let Some(failure) = down.filter(|_| endpoint.failed(shared.uptime())) {
            shared.announce_down(endpoint, failure);
        }
        if Instant::now() >= deadline {
            break;
        }
    }
    Err(refusal)
}

struct Dialler<'d> {
    shared: &'d Shared,
    limits: &'d Limits,
    opening: Opening<'d>,
    route: &'d Route,
}

impl Dialler<'_> {
    /// The connection, the address that it finally reached, and its ACCEPT. Each hop is timed
    /// apart, so that silence is blamed on the listener that kept it.
    async fn attempt(
        &self,
        candidate: &Candidate,
        mut address: SocketAddr,
        until: Instant,
    ) -> Result<(Link, SocketAddr, BytesMut), Failure> {
        self.shared.host.load().may_dial(address)?;
        let Opening::OracleNet { connect, request, implied_service } = self.opening else {
            let link = open(address, Protocol::Tcp)?;
            answer_by(until, link.send([])).await?;
            return Ok((link, address, BytesMut::new()));
        };
        let mut handshake =
            Handshake::new(match self.route.network_name(candidate).or(implied_service) {
                Some(service) => connect.with_descriptor(request.naming_service(service))?,
                None => connect.clone(),
            });
        let mut answer = answer_by(until, converse(address, &mut handshake)).await?;
        loop {
            match answer {
                Answer::Accepted(link, accept) => return Ok((link, address, accept)),
                Answer::Redirected(target) => {
                    let followed =
                        answer_by(until, self.follow(address, &target, &mut handshake)).await;
                    (address, answer) =
                        followed.map_err(|failure| Failure::Redirected(target, failure.into()))?;
                }
            }
        }
    }

    async fn follow(
        &self,
        from: SocketAddr,
        target: &HostPort,
        handshake: &mut Handshake,
    ) -> Result<(SocketAddr, Answer), Failure> {
        let mut failure = Failure::Unresolved;
        for address in self.shared.resolver.cached(target).await? {
            let allowed = self.shared.host.load().may_follow(
                from.ip(),
                address,
                self.limits.redirect_allow.as_deref(),
            );
            failure = match allowed {
                Err(forbidden) => forbidden.into(),
                Ok(()) => match converse(address, handshake).await {
                    Err(unreachable @ Failure::Io(_)) => unreachable,
                    outcome => return outcome.map(|answer| (address, answer)),
                },
            };
        }
        Err(failure)
    }
}

async fn answer_by<T, E: Into<Failure>>(
    deadline: Instant,
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    timeout_at(deadline, step).await.map_err(|_| Failure::Silent)?.map_err(Into::into)
}

enum Answer {
    Accepted(Link, BytesMut),
    Redirected(HostPort),
}

/// The handshake on one connection.
async fn converse(address: SocketAddr, handshake: &mut Handshake) -> Result<Answer, Failure> {
    let link = open(address, Protocol::Tns)?;
    let mut input = BytesMut::new();
    link.start_send(Vec::from(handshake.begin()).into());
    loop {
        match handshake.advance(&mut input)? {
            Step::Receive => link.recv_into(&mut input).await?,
            Step::Resend => link.send(handshake.packets()).await?,
            Step::Dial { host, port } => return Ok(Answer::Redirected(HostPort { host, port })),
            Step::Refused(error) => return Err(Failure::Refused(error)),
            Step::Accepted(accept) => {
                link.flush().await?;
                return Ok(Answer::Accepted(link, accept));
            }
        }
    }
}
