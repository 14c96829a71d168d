//! One thread of a run, and what each of its sessions does.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use tnsgate_tns::Connect;
use tokio::runtime;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::{JoinSet, LocalSet};

use super::control::{Control, Phase, Turn};
use super::pacer::Pacer;
use super::watchdog::Watchdog;
use super::{Pattern, Workload};
use crate::Failure;
use crate::report::Tally;
use crate::session::Session;

/// Thousands of sessions that log on in one instant would make a storm of every run.
const LOGONS_AT_ONCE: usize = 64;
/// Without this a counted storm on a hung target would wait out every one of its connections.
const TIMEOUTS_BEFORE_GIVING_UP: u32 = 3;

struct Worker {
    workload: Workload,
    connect: Option<Connect>,
    control: Arc<Control>,
    logons: Semaphore,
    /// The lock is fair, so sessions take requests in turn.
    pacer: Option<Mutex<Pacer>>,
    tally: RefCell<Tally>,
}

pub fn run(
    workload: &Workload,
    sessions: usize,
    connect: Option<Connect>,
    control: &Arc<Control>,
) -> anyhow::Result<Tally> {
    let run = || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let work = work(workload.clone(), sessions, connect, control.clone());
        LocalSet::new().block_on(&runtime, work)
    };
    run().inspect_err(|_| control.enter(Phase::Stop))
}

async fn work(
    workload: Workload,
    sessions: usize,
    connect: Option<Connect>,
    control: Arc<Control>,
) -> anyhow::Result<Tally> {
    let share = sessions as f64 / workload.concurrency as f64;
    let pacer = match workload.pattern {
        Pattern::OpenLoop { rate } => Some(Mutex::new(Pacer::new(rate * share)?)),
        _ => None,
    };
    let (logons, tally) = (Semaphore::new(LOGONS_AT_ONCE), RefCell::new(Tally::new()?));
    let worker = Rc::new(Worker { workload, connect, control, logons, pacer, tally });
    let mut tasks = JoinSet::new();
    for _ in 0..sessions {
        match worker.workload.pattern {
            Pattern::Storm => tasks.spawn_local(worker.clone().storm()),
            _ => tasks.spawn_local(worker.clone().long_session()),
        };
    }
    tasks.join_all().await;
    let worker = Rc::into_inner(worker).context("a session outlived its run")?;
    let mut tally = worker.tally.into_inner();
    // When the count ended the run, nothing more was owed.
    let count_reached = worker.workload.operations == Some(worker.control.progress().0);
    if let Some(pacer) = worker.pacer.filter(|_| !count_reached) {
        let end = worker.control.closed_at().unwrap_or_else(Instant::now);
        pacer.into_inner().record_backlog(end, &mut tally);
    }
    Ok(tally)
}

impl Worker {
    async fn storm(self: Rc<Self>) {
        let mut watchdog = Watchdog::new(self.workload.timeout);
        let mut timeouts = 0;
        self.control.session_prepared();
        self.control.reached(Phase::WarmUp).await;
        while timeouts < TIMEOUTS_BEFORE_GIVING_UP
            && let Some(turn) = self.control.next_turn()
        {
            let began = Instant::now();
            let visit = watchdog.guard(began, async {
                let mut session = self.open().await?;
                self.exchange(&mut session).await?;
                session.close().await
            });
            let result = visit.await;
            timeouts = if result == Err(Failure::TimedOut) { timeouts + 1 } else { 0 };
            match result {
                Ok(()) => self.completed(turn, began),
                Err(failure) => {
                    self.failed(failure);
                    // A failure that never waits would starve the other sessions.
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    async fn long_session(self: Rc<Self>) {
        let mut watchdog = Watchdog::new(self.workload.timeout);
        let session = Box::pin(self.log_on(&mut watchdog)).await;
        self.control.session_prepared();
        let life = async {
            let mut session = session?;
            if let Pattern::Idle { .. } = self.workload.pattern {
                self.control.reached(Phase::Stop).await;
                let began = Instant::now();
                watchdog.guard(began, self.exchange(&mut session)).await?;
                self.completed(Turn::Counted, began);
            } else {
                self.control.reached(Phase::WarmUp).await;
                self.exchange_until_stopped(&mut session, &mut watchdog).await?;
            }
            watchdog.guard(Instant::now(), session.close()).await
        };
        if let Err(failure) = life.await {
            self.failed(failure);
        }
    }

    async fn log_on(&self, watchdog: &mut Watchdog) -> Result<Session, Failure> {
        let _permit = self.logons.acquire().await.map_err(|_| Failure::Abandoned)?;
        let logon = async {
            let mut session = watchdog.guard(Instant::now(), self.open()).await?;
            if let Pattern::Idle { exchanges } = self.workload.pattern {
                for _ in (0..exchanges).take_while(|_| !self.control.has_stopped()) {
                    watchdog.guard(Instant::now(), self.exchange(&mut session)).await?;
                }
            }
            Ok(session)
        };
        let result = logon.await;
        if matches!(result, Err(Failure::TimedOut)) {
            self.logons.close();
        }
        result
    }

    async fn exchange_until_stopped(
        &self,
        session: &mut Session,
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        loop {
            let due = match &self.pacer {
                None => None,
                Some(pacer) => tokio::select! {
                    biased;
                    () = self.control.reached(Phase::Closed) => {
                        self.control.reached(Phase::Stop).await;
                        return Ok(());
                    }
                    due = async { pacer.lock().await.take().await } => Some(due?),
                },
            };
            let Some(turn) = self.control.next_turn() else { return Ok(()) };
            let began = Instant::now();
            watchdog.guard(began, self.exchange(session)).await?;
            self.completed(turn, due.unwrap_or(began));
        }
    }

    async fn open(&self) -> Result<Session, Failure> {
        Session::open(self.workload.target.address, self.connect.as_ref()).await
    }

    async fn exchange(&self, session: &mut Session) -> Result<(), Failure> {
        let is_first = !session.has_had_reply();
        session.exchange(self.workload.exchange()).await?;
        if is_first && let Some(database) = session.database() {
            self.tally.borrow_mut().reached(database);
        }
        Ok(())
    }

    fn completed(&self, turn: Turn, since: Instant) {
        if turn == Turn::Counted {
            self.tally.borrow_mut().completed(since.elapsed());
        }
    }

    fn failed(&self, failure: Failure) {
        self.control.session_failed();
        self.tally.borrow_mut().failed(failure);
    }
}
