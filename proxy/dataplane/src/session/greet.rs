//! The client's side of the handshake: read its request, route it, and always answer.

use std::time::Duration;

use bytes::BytesMut;
use tnsgate_routing::config::{Listener, Mode, Protocol};
use tnsgate_routing::{Lease, Selection};
use tnsgate_tns::{Connect, ConnectError, ConnectReader, Request, RequestError, ora};
use tokio::time::timeout;

use super::dial::{self, Backend, Opening};
use super::record::{Outcome, Record};
use crate::link::Link;

use crate::shared::Shared;

/// How long a client has to take a last answer and hang up.
const FAREWELL: Duration = Duration::from_secs(2);

const NO_INSTANCE: &str = "no instance took the connection";

/// A connection that gets no session: how it ends, and what it is told first.
struct Dismissal(Outcome, Option<BytesMut>);

impl Dismissal {
    fn refuse(error: u32, reason: impl ToString) -> Self {
        Self(Outcome::Refused(error, reason.to_string()), Some(tnsgate_tns::refuse(error)))
    }

    fn drop(reason: impl ToString) -> Self {
        Self(Outcome::Dropped(reason.to_string()), None)
    }
}

/// The back end, if the client is to be relayed to one. Any ACCEPT is on its way to the client.
pub async fn greet(
    shared: &Shared,
    listener: &Listener,
    client: &Link,
    record: &mut Record<'_>,
) -> Option<(Link, Lease)> {
    let routed = match listener.protocol {
        Protocol::Tns => route_oracle_net(shared, listener, client, record).await,
        Protocol::Tcp => route_plain(shared, listener, record).await,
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
    shared: &Shared,
    listener: &Listener,
    record: &mut Record<'_>,
) -> Result<Backend, Dismissal> {
    let table = shared.table.load_full();
    record.service = listener.service.as_deref().map(Into::into);
    let selection =
        table.select(&Request::default(), listener.service.as_deref()).map_err(Dismissal::drop)?;
    dial::dial(shared, &table.limits, selection, Opening::Plain, record)
        .await
        .map_err(|_| Dismissal::drop(NO_INSTANCE))
}

async fn route_oracle_net(
    shared: &Shared,
    listener: &Listener,
    client: &Link,
    record: &mut Record<'_>,
) -> Result<Backend, Dismissal> {
    let mut input = BytesMut::new();
    let patience = shared.table.load().limits.inbound_timeout;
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

    let table = shared.table.load_full();
    let selection = table
        .select(&request, listener.service.as_deref())
        .map_err(|why| Dismissal::refuse(why.ora(), why))?;
    record.service = selection.route.service.as_deref().map(Into::into);
    if selection.route.mode == Mode::Redirect {
        return Err(redirect(shared, selection, &connect, record));
    }
    let implied_service =
        listener.service.as_deref().filter(|_| request.service.is_none() && request.sid.is_none());
    let opening = Opening::OracleNet { connect: &connect, request: &request, implied_service };
    let backend =
        dial::dial(shared, &table.limits, selection, opening, record).await.map_err(no_instance)?;
    Ok(Backend { for_server: input, ..backend })
}

fn no_instance(error: u32) -> Dismissal {
    Dismissal::refuse(error, NO_INSTANCE)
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

fn redirect(
    shared: &Shared,
    mut selection: Selection,
    connect: &Connect,
    record: &mut Record<'_>,
) -> Dismissal {
    while let Some(candidate) = selection.next(shared.uptime()) {
        let address = &candidate.endpoint.address;
        if !candidate.endpoint.is_up() {
            record.attempted(candidate, None, "down");
            continue;
        }
        record.instance = Some(candidate.instance.clone());
        return match tnsgate_tns::redirect(&address.host, address.port, connect.descriptor()) {
            Some(answer) => Dismissal(Outcome::Redirected(address.to_string()), Some(answer)),
            None => Dismissal::refuse(
                ora::BAD_SYNTAX,
                "the descriptor is too long to fit in a REDIRECT",
            ),
        };
    }
    no_instance(ora::NO_HANDLER)
}
