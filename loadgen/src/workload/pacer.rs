//! The open loop's schedule. It keeps time with a timerfd because tokio's timers round up to a
//! millisecond, which would be counted as the target's latency.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::{Duration, Instant};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::report::Tally;

/// A longer backlog is recorded in this many even steps.
const BACKLOG_STEPS: u64 = 10_000;

pub struct Pacer {
    timer: AsyncFd<Timer>,
    rate: f64,
    /// When the first request was taken.
    origin: Option<Instant>,
    taken: u64,
}

struct Timer(TimerFd);

impl AsRawFd for Timer {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

impl Pacer {
    #[expect(unsafe_code)]
    pub fn new(rate: f64) -> io::Result<Self> {
        let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
        let timer = Timer(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?);
        // SAFETY: `Timer` owns its descriptor, and neither closes nor replaces it while it lives.
        let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?;
        Ok(Self { timer, rate, origin: None, taken: 0 })
    }

    /// Waits until the next request is due, and returns when that was.
    pub async fn take(&mut self) -> io::Result<Instant> {
        let due = *self.origin.get_or_insert_with(Instant::now) + self.offset(self.taken);
        while let Some(wait) = due.checked_duration_since(Instant::now())
            && !wait.is_zero()
        {
            // Setting the timer also clears its last expiry, so it is never read.
            let expiry = Expiration::OneShot(wait.into());
            self.timer.get_ref().0.set(expiry, TimerSetTimeFlags::empty())?;
            self.timer.readable().await?.clear_ready();
        }
        self.taken += 1;
        Ok(due)
    }

    /// Leaving out the requests that never got a session would hide a stall at the end of a run.
    pub fn record_backlog(&self, end: Instant, tally: &mut Tally) {
        let Some(origin) = self.origin else { return };
        let length = end.duration_since(origin);
        let due = (length.as_secs_f64() * self.rate).ceil() as u64;
        let step = due.saturating_sub(self.taken).div_ceil(BACKLOG_STEPS).max(1);
        for request in (self.taken..due).step_by(step as usize) {
            tally.unsent(length.saturating_sub(self.offset(request)), step.min(due - request));
        }
    }

    fn offset(&self, request: u64) -> Duration {
        Duration::from_secs_f64(request as f64 / self.rate)
    }
}
