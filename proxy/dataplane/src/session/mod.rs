//! One client connection, from accept to its log line.

mod dial;
mod greet;
mod record;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use tnsgate_routing::config::Listener;

use crate::link::Link;
use crate::relay;
use crate::worker::Worker;

use record::{Outcome, Record};

pub async fn serve(
    worker: Rc<Worker>,
    listener: Arc<Listener>,
    client: Link,
    address: Option<SocketAddr>,
) {
    let mut record = Record::new(&worker, address, client.socket());
    // Boxed, so that a session does not keep the handshake's room for life.
    let Some((server, _lease)) =
        Box::pin(greet::greet(&worker.shared, &listener, &client, &mut record)).await
    else {
        return;
    };
    record.established();
    let ending = relay::relay(&worker, &client, &server, &record.carried).await;
    record.outcome = ending.map_or_else(Outcome::Reset, |()| Outcome::Closed);
}
