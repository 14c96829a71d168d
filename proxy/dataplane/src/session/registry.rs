//! A worker's established sessions, so that they can be counted, listed and cut.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use slab::Slab;
use socket2::Socket;
use tnsgate_control::proxy::{Count, Place, Query, Session, Sessions};
use tnsgate_loader::tcp;
use tnsgate_routing::config::Protocol;
use tnsgate_routing::{Cuts, Instance, Table};

use super::record::Facts;
use crate::relay::RouteEntry;

#[derive(Default)]
pub struct Registry(RefCell<Slab<Rc<Ticket>>>);

/// Where a session is.
#[derive(Clone)]
pub struct Whereabouts {
    pub service: Option<Box<str>>,
    pub instance: Arc<Instance>,
    /// A redirect has led on from `instance` to an address that the file does not name.
    pub is_hidden: bool,
    pub protocol: Protocol,
}

pub struct Ticket {
    pub(super) facts: Facts,
    pub whereabouts: Whereabouts,
    /// The proxy's uptime when it was established.
    pub born: Duration,
    pub may_use_kernel: Cell<bool>,
    pub is_in_kernel: Cell<bool>,
    pub server_has_ended: Cell<bool>,
    /// From its first time in the kernel.
    pub route: OnceCell<Rc<RouteEntry>>,
    client: Weak<Socket>,
    cut: OnceCell<Rc<str>>,
    waker: OnceCell<Waker>,
}

type Key<'t> = (Option<&'t str>, &'t str, Option<&'t str>);

impl Whereabouts {
    fn key(&self) -> Key<'_> {
        let instance = (!self.is_hidden).then_some(self.instance.name.as_str());
        (self.service.as_deref(), &self.instance.database, instance)
    }

    pub fn place(&self) -> Place {
        let (service, database, instance) = self.key();
        Place {
            service: service.map(Into::into),
            database: database.into(),
            instance: instance.map(Into::into),
        }
    }
}

impl Ticket {
    pub(super) fn new(
        facts: Facts,
        whereabouts: Whereabouts,
        born: Duration,
        may_use_kernel: bool,
        client: &Rc<Socket>,
    ) -> Self {
        Self {
            facts,
            whereabouts,
            born,
            may_use_kernel: may_use_kernel.into(),
            is_in_kernel: false.into(),
            server_has_ended: false.into(),
            route: OnceCell::new(),
            client: Rc::downgrade(client),
            cut: OnceCell::new(),
            waker: OnceCell::new(),
        }
    }

    /// Gives the reason. Only the session's own task may wait for it.
    pub async fn cut(&self) -> Rc<str> {
        poll_fn(|cx| {
            self.waker.get_or_init(|| cx.waker().clone());
            self.cut.get().cloned().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn is_asked_for(&self, query: &Query) -> bool {
        let (service, database, instance) = self.whereabouts.key();
        // An Oracle session ends with its server, though an idle client may not notice for days.
        let is_over = self.server_has_ended.get() && self.whereabouts.protocol == Protocol::Tns;
        !is_over
            && query
                .service
                .as_ref()
                .is_none_or(|asked| service.is_some_and(|own| own.eq_ignore_ascii_case(asked)))
            && query.scope.covers(database, instance.or(query.scope.instance.as_deref()))
    }

    fn view(&self, now: Duration) -> Session {
        let Facts { client, source, server, connection_id, program, host, user, .. } = &self.facts;
        let [connection_id, program, host, user] =
            [connection_id, program, host, user].map(|text| text.as_deref().map(Into::into));
        Session {
            place: self.whereabouts.place(),
            client: *client,
            source: *source,
            server: *server,
            connection_id,
            program,
            host,
            user,
            age_seconds: now.saturating_sub(self.born).as_secs(),
            path: if self.is_in_kernel.get() { "sockmap" } else { "user" }.into(),
        }
    }
}

impl Registry {
    pub fn enter(&self, ticket: Rc<Ticket>) -> usize {
        self.0.borrow_mut().insert(ticket)
    }

    pub fn leave(&self, key: usize) {
        self.0.borrow_mut().remove(key);
    }

    /// Applies a table that came into force at the uptime `since`. The kernel stops carrying every
    /// session that is cut before the first of them is reset.
    pub fn follow(&self, table: &Table, cuts: &Cuts, since: Duration, epoch: SystemTime) {
        let (tickets, mut known) = (self.0.borrow(), HashMap::default());
        let mut doomed = Vec::new();
        for (_, ticket) in tickets.iter() {
            let (may_use_kernel, cut) = known.entry(ticket.whereabouts.key()).or_insert_with_key(
                |(service, database, instance)| {
                    let rules = service.and_then(|name| table.service(name));
                    let cut = cuts
                        .widest(*service, database, *instance)
                        .filter(|_| rules.is_none_or(|rules| rules.cuts));
                    let cut = cut.map(|cut| {
                        let time = cut
                            .before
                            .and_then(|before| SystemTime::UNIX_EPOCH.checked_add(before));
                        let before = time.map_or(since, |time| {
                            time.duration_since(epoch).unwrap_or_default().min(since)
                        });
                        (before, Rc::<str>::from(cut.reason.as_str()))
                    });
                    (rules.is_none_or(|rules| rules.fast_path), cut)
                },
            );
            ticket.may_use_kernel.set(*may_use_kernel);
            if let Some(route) = ticket.route.get() {
                route.mirror(*may_use_kernel, cut.as_ref().map(|(before, _)| *before));
            }
            let cut = cut.as_ref().filter(|(before, _)| ticket.born < *before);
            doomed.extend(
                cut.filter(|(_, reason)| ticket.cut.set(reason.clone()).is_ok()).map(|_| ticket),
            );
        }
        for ticket in doomed {
            // Clients hear of it before the rest of the work, which takes several times as long.
            // Should this fail, the close resets too.
            let _ = ticket.client.upgrade().map(|client| tcp::reset(&client));
            ticket.waker.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }

    pub fn sessions(&self, query: &Query, now: Duration) -> Sessions {
        let (tickets, mut counts, mut list) =
            (self.0.borrow(), HashMap::<_, Count>::default(), Vec::new());
        for (_, ticket) in tickets.iter().filter(|(_, ticket)| ticket.is_asked_for(query)) {
            let count = counts.entry(ticket.whereabouts.key()).or_insert_with(|| Count {
                place: ticket.whereabouts.place(),
                sessions: 0,
                bytes_by_sockmap: 0,
            });
            count.sessions += 1;
            count.bytes_by_sockmap =
                ticket.route.get().map_or(count.bytes_by_sockmap, |route| route.redirected());
            list.extend(query.list.then(|| ticket.view(now)));
        }
        Sessions { counts: counts.into_values().collect(), list, unseen: Vec::new() }
    }
}
