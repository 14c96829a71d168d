//! The back end's side of the handshake: try instances until one accepts.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use socket2::{Domain, Socket, Type};
use tnsgate_daemon::ping::is_local_shortage;
use tnsgate_routing::config::Protocol;
use tnsgate_routing::trust::Forbidden;
use tnsgate_routing::{Candidate, HostPort, Instance, Lease, Selection, Table};
use tnsgate_tns::{Connect, ConnectError, Handshake, HandshakeError, Request, Step, ora};
use tokio::time::{Instant, timeout_at};

use super::record::Record;
use crate::link::Link;
use crate::shared::Shared;

/// A dial that has taken this long starts to watch for a table that makes it pointless.
const SLOW: Duration = Duration::from_millis(50);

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

pub enum Shortfall {
    /// With the last error that a back end gave, and the instances whose listeners are up.
    Refused(Option<u32>, Vec<Arc<Instance>>),
    Superseded,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the service has left it meanwhile")]
    Superseded,
    #[error("redirect to {0}, where the service is not placed")]
    Misled(String),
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

    fn is_superseded(&self) -> bool {
        match self {
            Self::Redirected(_, failure) => failure.is_superseded(),
            other => matches!(other, Self::Superseded),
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
            Self::Refused(_)
            | Self::Protocol(_)
            | Self::Request(_)
            | Self::Redirected(..)
            | Self::Superseded
            | Self::Misled(_) => false,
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

pub async fn dial(
    shared: &Shared,
    table: &Table,
    mut selection: Selection<'_>,
    opening: Opening<'_>,
    record: &mut Record<'_>,
) -> Result<Backend, Shortfall> {
    let limits = table.limits();
    let mut deadline = Instant::now() + limits.connect_timeout;
    let (mut refusal, mut refusers) = (None, Vec::new());
    while let Some(candidate) = selection.next(shared.uptime()) {
        let (endpoint, mut lease) = (&candidate.endpoint, Lease::new(&candidate.instance));
        if !endpoint.is_up() {
            // Only those thought dead are left, and they share one turn.
            deadline = deadline.min(Instant::now() + limits.instance_timeout);
        }
        let dialler = Dialler { shared, table, opening, selection: &selection, candidate };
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
            let attempt = dialler.attempt(address, until).await;
            // Before the look at the table: one that comes later then finds the session older.
            let now = shared.uptime();
            if attempt.is_ok() && endpoint.served(now) {
                shared.announce_up(endpoint);
            }
            let failure = match attempt
                .and_then(|answer| Ok((dialler.admit(address, answer.1)?, answer)))
            {
                Ok(((instance, is_hidden), (link, reached, for_client))) => {
                    if reached != address {
                        lease = Lease::new(instance);
                    }
                    record.connected(instance, is_hidden, now, reached, link.socket());
                    return Ok(Backend { link, lease, for_client, for_server: BytesMut::new() });
                }
                Err(failure) => failure,
            };
            record.attempted(candidate, Some(address), &failure);
            if failure.is_superseded() {
                return Err(Shortfall::Superseded);
            }
            refusal = failure.ora().or(refusal);
            if failure.ora() == Some(ora::UNKNOWN_SERVICE) {
                selection.exclude(candidate, shared.uptime());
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
        refusers.extend(endpoint.is_up().then(|| candidate.instance.clone()));
        if Instant::now() >= deadline {
            break;
        }
    }
    Err(Shortfall::Refused(refusal, refusers))
}

struct Dialler<'d, 'r> {
    shared: &'d Shared,
    table: &'d Table,
    opening: Opening<'d>,
    selection: &'d Selection<'r>,
    candidate: &'d Candidate,
}

impl<'d> Dialler<'d, '_> {
    /// The instance that has been reached, or one of its database; and whether that is hidden.
    fn admit(
        &self,
        dialled: SocketAddr,
        reached: SocketAddr,
    ) -> Result<(&'d Arc<Instance>, bool), Failure> {
        let (own, current) = (&self.candidate.instance, self.shared.table.load());
        if current.version != self.table.version && !self.is_placed(&current, own) {
            return Err(Failure::Superseded);
        }
        if reached == dialled {
            return Ok((own, false));
        }
        let there = self.selection.instances_at(self.candidate, reached);
        let placed = there.iter().filter(|instance| self.is_placed(&current, instance));
        match (placed.min_by_key(|instance| instance.database != own.database), there.first()) {
            (Some(instance), _) => Ok((instance, there.len() > 1)),
            (None, Some(other)) => Err(Failure::Misled(other.name.clone())),
            (None, None) => Ok((own, true)),
        }
    }

    fn is_placed(&self, table: &Table, instance: &Instance) -> bool {
        table.places(self.selection.service().map(|service| service.name.as_str()), instance)
    }

    async fn superseded(&self) {
        loop {
            let news = self.shared.news_count();
            if !self.is_placed(&self.shared.table.load(), &self.candidate.instance) {
                return;
            }
            self.shared.news_after(news).await;
        }
    }

    async fn answer_by<T, E: Into<Failure>>(
        &self,
        deadline: Instant,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        let mut step = pin!(step);
        let outcome = match timeout_at(deadline.min(Instant::now() + SLOW), &mut step).await {
            Ok(outcome) => outcome,
            Err(_) => tokio::select! {
                outcome = timeout_at(deadline, step) => outcome.map_err(|_| Failure::Silent)?,
                () = self.superseded() => return Err(Failure::Superseded),
            },
        };
        outcome.map_err(Into::into)
    }

    /// The connection, the address that it finally reached, and its ACCEPT. Each hop is timed
    /// apart, so that silence is blamed on the listener that kept it.
    async fn attempt(
        &self,
        mut address: SocketAddr,
        until: Instant,
    ) -> Result<(Link, SocketAddr, BytesMut), Failure> {
        self.shared.host.load().may_dial(address)?;
        let Opening::OracleNet { connect, request, implied_service } = self.opening else {
            let link = open(address, Protocol::Tcp)?;
            self.answer_by(until, link.send([])).await?;
            return Ok((link, address, BytesMut::new()));
        };
        let mut handshake =
            Handshake::new(match self.selection.network_name(self.candidate).or(implied_service) {
                Some(service) => connect.with_descriptor(request.naming_service(service))?,
                None => connect.clone(),
            });
        let mut answer = self.answer_by(until, converse(address, &mut handshake)).await?;
        loop {
            match answer {
                Answer::Accepted(link, accept) => return Ok((link, address, accept)),
                Answer::Redirected(target) => {
                    let followed =
                        self.answer_by(until, self.follow(address, &target, &mut handshake)).await;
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
                self.table.limits().redirect_allow.as_deref(),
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
