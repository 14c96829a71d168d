//! The client's side of the handshake: read its request, route it, and always answer.

use std::time::Duration;

use bytes::BytesMut;
use tnsgate_routing::Lease;
use tnsgate_routing::config::{Listener, Protocol};
use tnsgate_tns::{Connect, ConnectError, ConnectReader, Request, RequestError, ora};
use tokio::time::timeout;

use super::dial::Backend;
use super::hold::Caller;
use super::record::{Outcome, Record};
use crate::link::Link;

use crate::worker::Worker;

/// How long a client has to take a last answer and hang up.
const FAREWELL: Duration = Duration::from_secs(2);

/// A connection that gets no session: how it ends, and what it is told first.
pub struct Dismissal(pub Outcome, pub Option<BytesMut>);

impl Dismissal {
    pub fn refuse(error: u32, reason: impl ToString) -> Self {
        Self(Outcome::Refused(error, reason.to_string()), Some(tnsgate_tns::refuse(error)))
    }

    pub fn drop(reason: impl ToString) -> Self {
        Self(Outcome::Dropped(reason.to_string()), None)
    }
}

/// The back end, if the client is to be relayed to one. Any ACCEPT is on its way to the client.
pub async fn greet(
    worker: &Worker,
    listener: &Listener,
    client: &Link,
    record: &mut Record<'_>,
) -> Option<(Link, Lease)> {
    let routed = match listener.protocol {
        Protocol::Tns => route_oracle_net(worker, listener, client, record).await,
        Protocol::Tcp => route_plain(worker, listener, client, record).await,
    };
    let Dismissal(outcome, answer) = match routed.and_then(|backend| join(client, backend)) {
        Ok(joined) => return Some(joined),
        Err(dismissal) => dismissal,
    };
    record.outcome = outcome;
    match answer {
        Some(answer) => drop(timeout(FAREWELL, say_farewell(client, answer)).await),
        // Its listener has made the close a reset.
        _ if listener.protocol == Protocol::Tcp => {}
        _ => drop(client.socket().shutdown(std::net::Shutdown::Both)),
    }
    None
}

fn join(client: &Link, backend: Backend) -> Result<(Link, Lease), Dismissal> {
    let Backend { link: server, lease, for_client, for_server } = backend;

    for (link, first) in [(client, for_client), (&server, for_server)] {
        // If this process dies, both ends see a reset and not a clean end.
        link.socket().set_linger(Some(Duration::ZERO)).map_err(Dismissal::drop)?;
        if !first.is_empty() {
            link.start_send(first.to_vec().into());
        }
    }
    Ok((server, lease))
}

/// Closing with input unread would send a reset, which can overtake the answer.
async fn say_farewell(client: &Link, answer: BytesMut) -> std::io::Result<()> {
    client.send(answer).await?;
    client.socket().shutdown(std::net::Shutdown::Write)?;
    loop {
        client.recv_into(&mut BytesMut::new()).await?;
    }
}

async fn route_plain(
    worker: &Worker,
    listener: &Listener,
    client: &Link,
    record: &mut Record<'_>,
) -> Result<Backend, Dismissal> {
    record.service = listener.service.as_deref().map(Into::into);
    let caller = Caller { worker, listener, client, request: &Request::default(), connect: None };
    caller.find_backend(&mut BytesMut::new(), record).await.map_err(|dismissal| match dismissal {
        Dismissal(Outcome::Refused(_, reason), _) => Dismissal::drop(reason),
        other => other,
    })
}

async fn route_oracle_net(
    worker: &Worker,
    listener: &Listener,
    client: &Link,
    record: &mut Record<'_>,
) -> Result<Backend, Dismissal> {
    let mut input = BytesMut::new();
    let patience = worker.shared.table.load().limits().inbound_timeout;
    let connect = timeout(patience, read_connect(client, &mut input))
        .await
        .map_err(|_| Dismissal::drop("no request within inbound_timeout"))??;
    let request = Request::parse(connect.descriptor()).map_err(|error| {
        Dismissal::refuse(
            if error == RequestError::NoConnectData {
                ora::NO_SERVICE_NAMED
            } else {
                ora::BAD_SYNTAX
            },
            error,
        )
    })?;
    record.identify(&request);
    if request.is_ping() {
        return Err(Dismissal(Outcome::Ping, Some(tnsgate_tns::ping_reply())));
    }
    if request.command.is_some() {
        return Err(Dismissal::refuse(ora::COMMAND_REFUSED, "listener commands are not relayed"));
    }

    let caller = Caller { worker, listener, client, request: &request, connect: Some(&connect) };
    let backend = caller.find_backend(&mut input, record).await?;
    Ok(Backend { for_server: input, ..backend })
}

async fn read_connect(client: &Link, input: &mut BytesMut) -> Result<Connect, Dismissal> {
    let mut reader = ConnectReader::default();
    // The listener defers connections until they have data.
    client.try_recv_into(input).map_err(Dismissal::drop)?;
    loop {
        match reader.read(input) {
            Ok(Some(connect)) => return Ok(connect),
            Ok(None) => client.recv_into(input).await.map_err(Dismissal::drop)?,
            Err(error @ (ConnectError::NotOracleNet | ConnectError::Tls)) => {
                return Err(Dismissal::drop(error));
            }
            Err(error) => return Err(Dismissal::refuse(ora::BAD_SYNTAX, error)),
        }
    }
}
