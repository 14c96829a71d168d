//! A line log that never makes its writers wait for the output.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};
use std::{io, mem, thread};

/// Lines that would pass this, behind a slow output, are dropped and counted.
const MAX_PENDING: usize = 8 << 20;
/// A storm then costs a few writes a second, not one for each connection.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Log(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    pending: Vec<u8>,
    /// The output thread is awake, and will look again before it waits.
    busy: bool,
    dropped: u64,
}

impl Log {
    pub fn to(output: impl Write + Send + 'static) -> io::Result<Self> {
        let log = Self::default();
        let writer = log.clone();
        thread::Builder::new().name("log".into()).spawn(move || writer.copy_to(output))?;
        Ok(log)
    }

    /// `write` appends the line without its end.
    pub fn line(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut queue = self.queue();
        if queue.pending.len() >= MAX_PENDING {
            queue.dropped += 1;
            return;
        }
        write(&mut queue.pending);
        queue.pending.push(b'\n');
        if !mem::replace(&mut queue.busy, true) {
            self.0.1.notify_all();
        }
    }

    /// A line for people, after the time.
    pub fn say(&self, text: impl Display) {
        let line = format!("{} {text}", humantime::format_rfc3339_millis(SystemTime::now()));
        self.line(|out| out.extend(line.as_bytes()));
    }

    pub fn dropped(&self) -> u64 {
        self.queue().dropped
    }

    /// Waits, briefly, until everything is written.
    pub fn flush(&self) {
        drop(self.0.1.wait_timeout_while(self.queue(), FLUSH_PATIENCE, |queue| queue.busy));
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn copy_to(&self, mut output: impl Write) {
        let mut batch = Vec::new();
        loop {
            let mut queue = self.queue();
            if queue.pending.is_empty() {
                (batch, queue.pending, queue.busy) = (Vec::new(), Vec::new(), false);
                self.0.1.notify_all();
                queue = self
                    .0
                    .1
                    .wait_while(queue, |queue| !queue.busy)
                    .unwrap_or_else(PoisonError::into_inner);
            }
            mem::swap(&mut batch, &mut queue.pending);
            drop(queue);
            if output.write_all(&batch).and_then(|()| output.flush()).is_err() {
                self.queue().dropped += batch.iter().filter(|byte| **byte == b'\n').count() as u64;
            }
            batch.clear();
            thread::sleep(BATCH_INTERVAL);
        }
    }
}
