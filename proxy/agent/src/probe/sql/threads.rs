//! One instance's allowance of threads for the driver, which panics on some packets.
//!
//! Such a panic must not end the agent. A release build cannot unwind, so the thread stops in the
//! panic hook for good.

use std::cell::Cell;
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::fault::Fault;

const STACK_SIZE: usize = 512 << 10;
/// One in use, and a few that are logging off.
const MAX_THREADS: usize = 4;
/// It doubles with each panic, which bounds the threads that are left behind.
const FIRST_PAUSE: Duration = Duration::from_secs(30);

/// How many there have been, and the end of the pause after the last.
type Panics = Arc<Mutex<Option<(u32, Instant)>>>;

thread_local! {
    static DRIVER: Cell<Option<(OwnedSemaphorePermit, Panics)>> = const { Cell::new(None) };
}

pub struct Threads {
    permits: Arc<Semaphore>,
    panics: Panics,
}

impl Default for Threads {
    fn default() -> Self {
        static HOOKED: Once = Once::new();
        HOOKED.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                report(panic);
                stop_if_driver();
            }));
        });
        Self { permits: Semaphore::new(MAX_THREADS).into(), panics: Panics::default() }
    }
}

impl Threads {
    pub async fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
        let permit = self.permits.clone().acquire_owned().await.map_err(Fault::other)?;
        let last = *self.panics.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_some_and(|(_, until)| Instant::now() < until) {
            return Err(crash());
        }
        let (panics, thread) =
            (self.panics.clone(), thread::Builder::new().name("sql-probe".into()));
        let spawned = thread.stack_size(STACK_SIZE).spawn(move || {
            DRIVER.set(Some((permit, panics)));
            work();
        });
        spawned.map(drop).map_err(Fault::other)
    }
}

fn stop_if_driver() {
    let Some((permit, panics)) = DRIVER.try_with(Cell::take).ok().flatten() else { return };
    {
        let mut last = panics.lock().unwrap_or_else(PoisonError::into_inner);
        let count = last.map_or(0, |(count, _)| count);
        *last = Some((count + 1, Instant::now() + FIRST_PAUSE * (1 << count.min(24))));
    }
    drop(permit);
    if cfg!(panic = "abort") {
        loop {
            thread::park();
        }
    }
}

pub fn crash() -> Fault {
    Fault::other(
        "the driver gave up on what the database sent; it knows neither native encryption nor passwords from before 12c",
    )
}

#[tokio::test]
async fn a_panic_gives_its_thread_back_and_pauses_the_logons() {
    let threads = Threads::default();
    threads.spawn(|| panic!("as the driver does")).await.unwrap();
    drop(threads.permits.acquire_many(MAX_THREADS as u32).await);
    assert_eq!(threads.spawn(|| ()).await, Err(crash()));
    threads.panics.lock().unwrap().replace((1, Instant::now()));
    assert_eq!(threads.spawn(|| ()).await, Ok(()));
}
