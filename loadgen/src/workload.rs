//! A load on a target, from its first logon to its report.

mod control;
mod pacer;
mod watchdog;
mod worker;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};

use self::control::{Control, Phase};
use crate::process::raise_descriptor_limit;
use crate::report::Tally;
use crate::session::Exchange;
use crate::{Report, Target, interrupt};

const MAX_CONCURRENCY: usize = 1 << 20;
const MAX_THREADS: usize = 1024;
const LONGEST_TIME: Duration = Duration::from_secs(365 * 24 * 3600);
const RATES: std::ops::RangeInclusive<f64> = 0.001..=1e8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone)]
pub struct Workload {
    pub target: Target,
    pub pattern: Pattern,
    /// Sessions open at once.
    pub concurrency: usize,
    /// The run ends at `duration` or after `operations`, whichever comes first.
    pub duration: Option<Duration>,
    pub operations: Option<u64>,
    /// Load before the measured window.
    pub warmup: Duration,
    /// For each logon, exchange and close; in a storm, for all three together.
    pub timeout: Duration,
    pub request_bytes: u32,
    pub reply_bytes: u32,
    pub verify: bool,
    pub threads: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pattern {
    /// Each session sends a request as soon as it has the last reply.
    ClosedLoop,
    /// Requests fall due at this many a second in all, and any free session takes the next.
    OpenLoop { rate: f64 },
    /// Connect, log on, one exchange, close.
    Storm,
    /// These exchanges, silence for the window, and one more to show that the session lived.
    Idle { exchanges: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// The window opens when the observer returns; any warm-up goes on until then.
    Opening,
    Progress {
        elapsed: Duration,
        operations: u64,
        failures: u64,
    },
    /// The window has closed. If its time ran out, the sessions stay until the observer returns.
    Closed,
}

impl Workload {
    /// Closed-loop round trips of 128 bytes.
    pub fn oltp(target: Target, sessions: usize, duration: Duration) -> Self {
        Self {
            target,
            pattern: Pattern::ClosedLoop,
            concurrency: sessions,
            duration: Some(duration),
            operations: None,
            warmup: Duration::ZERO,
            timeout: Duration::from_secs(10),
            request_bytes: 128,
            reply_bytes: 128,
            verify: false,
            threads: 1,
        }
    }

    pub fn storm(target: Target, connections: u64) -> Self {
        Self {
            pattern: Pattern::Storm,
            duration: None,
            operations: Some(connections),
            ..Self::oltp(target, 16, Duration::ZERO)
        }
    }

    pub fn idle(target: Target, sessions: usize, silence: Duration) -> Self {
        Self { pattern: Pattern::Idle { exchanges: 3 }, ..Self::oltp(target, sessions, silence) }
    }

    /// What the target does wrong is in the report; an error means that the run was impossible.
    pub fn run(&self) -> anyhow::Result<Report> {
        self.run_observed(|_| {})
    }

    pub fn run_observed(&self, mut observer: impl FnMut(Event)) -> anyhow::Result<Report> {
        self.check()?;
        raise_descriptor_limit()?;
        let connect = self.target.connect_packet()?;
        let control = Arc::new(Control::new(self.concurrency, self.operations));
        let threads = self.threads.min(self.concurrency);
        thread::scope(|scope| {
            // Also when the observer panics, or the scope would wait for ever.
            let stop = control.stop_on_drop();
            // Nothing is sent: the channel closes when the last worker ends.
            let (running, workers_ended) = mpsc::sync_channel::<()>(0);
            let mut workers = Vec::new();
            for index in 0..threads {
                let sessions = (self.concurrency + index) / threads;
                let (running, control, connect) = (running.clone(), &control, connect.clone());
                workers.push(thread::Builder::new().name("load".into()).spawn_scoped(
                    scope,
                    move || {
                        let _running = running;
                        worker::run(self, sessions, connect, control)
                    },
                )?);
            }
            drop(running);
            let window = self.conduct(&control, &workers_ended, &mut observer);
            drop(stop);
            let mut total = Tally::new()?;
            for worker in workers {
                total.merge(worker.join().map_err(|_| anyhow!("a load thread panicked"))??)?;
            }
            Ok(total.into_report(window, self.exchange()))
        })
    }

    /// Steps the workers through the phases and returns the window's length.
    fn conduct(
        &self,
        control: &Control,
        workers_ended: &Receiver<()>,
        observer: &mut impl FnMut(Event),
    ) -> Duration {
        let goes_on_after = |pause| {
            workers_ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
                && !control.has_stopped()
                && !interrupt::is_requested()
        };
        let wait = |length: Duration, on_progress: &mut dyn FnMut(Duration)| {
            let start = Instant::now();
            while let Some(left) = length.checked_sub(start.elapsed())
                && goes_on_after(left.min(PROGRESS_INTERVAL))
            {
                on_progress(start.elapsed());
            }
            start.elapsed()
        };
        while control.is_preparing() && goes_on_after(Duration::from_millis(2)) {}
        if !self.warmup.is_zero() {
            control.enter(Phase::WarmUp);
            wait(self.warmup, &mut |_| {});
        }
        observer(Event::Opening);
        // Waking the workers may cost this thread its CPU, so read the clock first.
        let opened = Instant::now();
        control.enter(Phase::Window);
        let length = self.duration.unwrap_or(Duration::MAX).saturating_sub(opened.elapsed());
        wait(length, &mut |elapsed| {
            let (operations, failures) = control.progress();
            observer(Event::Progress { elapsed, operations, failures });
        });
        let window = control.close_window().duration_since(opened);
        observer(Event::Closed);
        window
    }

    fn exchange(&self) -> Exchange {
        let Self { request_bytes, reply_bytes, verify, .. } = *self;
        Exchange { request_bytes, reply_bytes, verify }
    }

    fn check(&self) -> anyhow::Result<()> {
        self.exchange().check()?;
        ensure!(
            (1..=MAX_CONCURRENCY).contains(&self.concurrency),
            "a run needs 1 to {MAX_CONCURRENCY} sessions at once"
        );
        ensure!(
            (1..=MAX_THREADS).contains(&self.threads),
            "a run needs 1 to {MAX_THREADS} threads"
        );
        ensure!(!self.timeout.is_zero(), "the timeout cannot be zero");
        let longest = self.timeout.max(self.warmup).max(self.duration.unwrap_or_default());
        ensure!(longest <= LONGEST_TIME, "no time can be longer than a year");
        let counts_operations = !matches!(self.pattern, Pattern::Idle { .. });
        ensure!(
            self.duration.is_some() || (counts_operations && self.operations.is_some()),
            "a run needs a duration or a number of operations"
        );
        if let Pattern::OpenLoop { rate } = self.pattern {
            ensure!(RATES.contains(&rate), "the rate must be {} to {}", RATES.start(), RATES.end());
        }
        Ok(())
    }
}
