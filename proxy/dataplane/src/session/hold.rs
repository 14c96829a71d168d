//! Finding a client its instance, and waiting through a failover if there is none.

use std::cell::Cell;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use tnsgate_routing::config::{Listener, Mode};
use tnsgate_routing::{Instance, NoRoute, Selection, Table};
use tnsgate_tns::{Connect, Request, ora};
use tokio::time::{Instant, sleep_until};

use super::dial::{self, Backend, Opening, Shortfall};
use super::greet::Dismissal;
use super::record::{Outcome, Record};
use crate::link::Link;
use crate::worker::Worker;

/// By each worker. Further clients are refused at once, and try their next address.
const MAX_HELD: usize = 8000;
/// Until a waiting client asks an instance again that has turned it away.
const RETRY: Duration = Duration::from_secs(1);
/// Of what a waiting client sends early. The rest waits in its socket.
const MAX_EARLY: usize = 16 << 10;
const NO_INSTANCE: &str = "no instance took the connection";

pub struct Caller<'c> {
    pub worker: &'c Worker,
    pub listener: &'c Listener,
    pub client: &'c Link,
    pub request: &'c Request<'c>,
    /// `None` for plain TCP.
    pub connect: Option<&'c Connect>,
}

/// Why one table gave no session.
enum Miss {
    Final(Dismissal),
    /// The refusal, if waiting does not help.
    ForNow(Dismissal),
    /// A newer table has taken away the instance being dialled.
    Superseded,
}

/// What is left of dials that were in vain.
#[derive(Default)]
struct Refusals {
    /// To be left alone for now.
    by: Vec<Arc<Instance>>,
    last_error: Option<u32>,
}

struct Held<'h>(&'h Cell<usize>);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.update(|held| held - 1);
    }
}

impl Caller<'_> {
    /// The table in force places the back end. That holds until the caller next awaits.
    pub async fn find_backend(
        &self,
        early: &mut BytesMut,
        record: &mut Record<'_>,
    ) -> Result<Backend, Dismissal> {
        let (shared, began) = (&self.worker.shared, Instant::now());
        let (mut refusals, mut retry_at) = (None, began);
        loop {
            let news = shared.news_count();
            let table = shared.table.load_full();
            let refusal = match self.attempt(&table, &mut refusals, record).await {
                Ok(backend) => return Ok(backend),
                Err(Miss::Final(dismissal)) => return Err(dismissal),
                Err(Miss::Superseded) if began.elapsed() < table.limits().connect_timeout => {
                    continue;
                }
                Err(Miss::Superseded) => no_instance(None),
                Err(Miss::ForNow(refusal)) => refusal,
            };
            let (now, deadline) = (
                Instant::now(),
                began + table.failover_wait(self.request, self.listener.service.as_deref()),
            );
            drop(table);
            if now >= deadline || self.worker.held.get() >= MAX_HELD {
                return Err(refusal);
            }
            self.worker.held.update(|held| held + 1);
            let _held = Held(&self.worker.held);
            if retry_at <= now {
                retry_at = now + RETRY;
            }
            let due = retry_at.min(deadline);
            tokio::select! {
                () = shared.news_after(news) => {}
                () = sleep_until(due) => {}
                dismissal = self.hangs_up(early) => return Err(dismissal),
            }
            record.held += now.elapsed();
            if let Some(refusals) = &mut refusals {
                // One that a table has taken away is worth asking as soon as another brings it
                // back.
                let table = shared.table.load();
                refusals.by.retain(|instance| {
                    Instant::now() < due && table.places(record.service.as_deref(), instance)
                });
            }
        }
    }

    async fn attempt(
        &self,
        table: &Table,
        refusals: &mut Option<Refusals>,
        record: &mut Record<'_>,
    ) -> Result<Backend, Miss> {
        let (default, shared) = (self.listener.service.as_deref(), &self.worker.shared);
        let mut selection = table.select(self.request, default).map_err(|why| {
            let refusal = Dismissal::refuse(why.ora(), why);
            if why == NoRoute::Unplaced { Miss::ForNow(refusal) } else { Miss::Final(refusal) }
        })?;
        record.service = selection.service().map(|service| service.name.as_str().into());
        let opening = match self.connect {
            None => Opening::Plain,
            Some(connect) if selection.mode() == Mode::Redirect => {
                return Err(redirect(selection, connect, shared.uptime(), record));
            }
            Some(connect) => {
                let implied_service = default
                    .filter(|_| self.request.service.is_none() && self.request.sid.is_none());
                Opening::OracleNet { connect, request: self.request, implied_service }
            }
        };
        if let Some(refusals) = refusals {
            refusals.by.iter().for_each(|instance| selection.pass_over(instance));
            if !selection.has_alternative() {
                return Err(Miss::ForNow(no_instance(refusals.last_error)));
            }
        }
        match dial::dial(shared, table, selection, opening, record).await {
            Ok(backend) => Ok(backend),
            Err(Shortfall::Superseded) => Err(Miss::Superseded),
            Err(Shortfall::Refused(error, _))
                if error.is_some_and(|error| !ora::means_absent(error)) =>
            {
                Err(Miss::Final(no_instance(error)))
            }
            Err(Shortfall::Refused(error, more)) => {
                let refusals = refusals.get_or_insert_default();
                refusals.by.extend(more);
                refusals.last_error = error.or(refusals.last_error);
                Err(Miss::ForNow(no_instance(refusals.last_error)))
            }
        }
    }

    /// A plain TCP client may close its side and still expect an answer.
    async fn hangs_up(&self, early: &mut BytesMut) -> Dismissal {
        while self.connect.is_some() && early.len() < MAX_EARLY {
            if let Err(error) = self.client.recv_into(early).await {
                return Dismissal::drop(format!("while waiting for an instance: {error}"));
            }
        }
        pending().await
    }
}

fn no_instance(error: Option<u32>) -> Dismissal {
    Dismissal::refuse(error.unwrap_or(ora::NO_HANDLER), NO_INSTANCE)
}

fn redirect(
    mut selection: Selection,
    connect: &Connect,
    now: Duration,
    record: &mut Record<'_>,
) -> Miss {
    while let Some(candidate) = selection.next(now) {
        let address = &candidate.endpoint.address;
        if !candidate.endpoint.is_up() {
            record.attempted(candidate, None, "down");
            continue;
        }
        record.instance = Some(candidate.instance.clone());
        return Miss::Final(
            match tnsgate_tns::redirect(&address.host, address.port, connect.descriptor()) {
                Some(answer) => Dismissal(Outcome::Redirected(address.to_string()), Some(answer)),
                None => Dismissal::refuse(
                    ora::BAD_SYNTAX,
                    "the descriptor is too long to fit in a REDIRECT",
                ),
            },
        );
    }
    Miss::ForNow(no_instance(None))
}
