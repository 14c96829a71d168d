//! Clients that keep logging on while the demo changes things under them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use tnsgate_loadgen::{Client, Failure, Target, interrupt};

const PAUSE: Duration = Duration::from_millis(2);
/// So many logons in a row show where a service is.
const STREAK: usize = 100;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Traffic {
    services: [(&'static str, Mutex<Vec<Logon>>); 2],
    has_ended: AtomicBool,
}

struct Logon {
    began: Instant,
    took: Duration,
    /// The instance, or `None` if the session was cut before it could say.
    outcome: Result<Option<String>, Failure>,
}

impl Traffic {
    pub fn during(
        proxy: SocketAddr,
        services: [&'static str; 2],
        play: impl FnOnce(&Self) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let traffic = &Self {
            services: services.map(|name| (name, Mutex::default())),
            has_ended: false.into(),
        };
        thread::scope(|scope| {
            for (service, logons) in &traffic.services {
                scope.spawn(move || {
                    while !traffic.has_ended.load(Relaxed) {
                        let began = Instant::now();
                        let outcome = Client::connect(&Target::service(proxy, service))
                            .map(|mut client| client.database().ok());
                        lock(logons).push(Logon { began, took: began.elapsed(), outcome });
                        sleep(PAUSE);
                    }
                });
            }
            let played = play(traffic);
            traffic.has_ended.store(true, Relaxed);
            played
        })
    }

    /// Waits until each service's logons go to exactly its instances, and describes all since the
    /// last call. One that was refused is an error.
    pub fn settle(&self, expected: [&[&str]; 2]) -> anyhow::Result<Vec<String>> {
        let (since, mut lines) = (Instant::now(), Vec::new());
        for ((service, logons), expected) in self.services.iter().zip(expected) {
            let line = loop {
                interrupt::check()?;
                ensure!(since.elapsed() < PATIENCE, "{service} never settled on {expected:?}");
                if let Some(line) = describe(&mut lock(logons), since, expected)? {
                    break line;
                }
                sleep(PAUSE * 10);
            };
            lines.push(format!("{service:<9} {line}"));
        }
        Ok(lines)
    }
}

fn describe(
    logons: &mut Vec<Logon>,
    since: Instant,
    expected: &[&str],
) -> anyhow::Result<Option<String>> {
    if let Some(failure) = logons.iter().find_map(|logon| logon.outcome.as_ref().err()) {
        bail!("a logon failed: {failure}");
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for logon in logons.iter().rev().take_while(|logon| logon.began >= since).take(STREAK) {
        *counts
            .entry(logon.outcome.iter().flatten().next().map_or("cut", String::as_str))
            .or_default() += 1;
    }
    if counts.values().sum::<usize>() < STREAK || !counts.keys().eq(expected) {
        return Ok(None);
    }
    let places: Vec<_> =
        counts.iter().map(|(instance, count)| format!("{instance} x{count}")).collect();
    let slowest = logons.iter().map(|logon| logon.took).max().unwrap_or_default();
    let line = format!(
        "{:<23} of {} logons none was refused; the slowest took {} ms",
        places.join(", "),
        logons.len(),
        slowest.as_millis()
    );
    logons.clear();
    Ok(Some(line))
}

fn lock(logons: &Mutex<Vec<Logon>>) -> MutexGuard<'_, Vec<Logon>> {
    logons.lock().unwrap_or_else(PoisonError::into_inner)
}
