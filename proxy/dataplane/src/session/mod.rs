//! One client connection, from accept to its log line.

mod dial;
mod greet;
mod hold;
mod record;
mod registry;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use tnsgate_routing::config::Listener;

use crate::link::Link;
use crate::relay;
use crate::worker::Worker;

use record::{Outcome, Record};
pub use registry::{Registry, Ticket};

pub async fn serve(
    worker: Rc<Worker>,
    listener: Arc<Listener>,
    client: Link,
    address: Option<SocketAddr>,
) {
    let mut record = Record::new(&worker, address, client.socket());
    // Boxed, so that a session does not keep the handshake's room for life.
    let Some((server, lease)) =
        Box::pin(greet::greet(&worker, &listener, &client, &mut record)).await
    else {
        return;
    };
    // Nothing has been awaited since the table was last consulted, so no cut can have passed it by.
    let ticket = record.established(lease.instance().clone(), listener.protocol, client.socket());
    record.outcome = tokio::select! {
        biased;
        reason = ticket.cut() => Outcome::Cut(reason),
        ending = relay::relay(&worker, &ticket, &client, &server, &record.carried) => {
            ending.map_or_else(Outcome::Reset, |()| Outcome::Closed)
        }
    };
}
