//! The back end's side of the handshake: try instances until one accepts.

mod attempt;
mod failure;

use std::sync::Arc;

use bytes::BytesMut;
use tnsgate_routing::{Instance, Lease, Selection, Table};
use tnsgate_tns::{Connect, Request, ora};
use tokio::time::Instant;

use super::record::Record;
use crate::link::Link;
use crate::shared::Shared;
use attempt::Dialler;
use failure::Failure;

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
