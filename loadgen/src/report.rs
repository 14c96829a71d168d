//! What a workload achieved.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::Failure;
use crate::session::Exchange;

/// The target chooses names and error numbers, so it must not choose how many are kept.
const MAX_KEYS: usize = 1024;
const LONGEST_LATENCY_NS: u64 = 3600 * 1_000_000_000;

/// Operations and latencies cover the measured window; the other counts cover the whole run.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Report {
    pub seconds: f64,
    /// Completed exchanges; in a storm, completed connections.
    pub operations: u64,
    pub operations_per_second: f64,
    /// Requests and replies together.
    pub bytes_per_second: f64,
    pub latency_us: Latency,
    /// Open loop: requests that were due and still waiting at the end. Their waits are in the
    /// latencies.
    pub unsent: u64,
    /// Sessions by the database that answered them.
    pub databases: BTreeMap<String, u64>,
    /// By ORA number.
    pub refusals: BTreeMap<u32, u64>,
    /// By cause.
    pub errors: BTreeMap<String, u64>,
    pub mismatches: u64,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
pub struct Latency {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Report {
    pub fn failures(&self) -> u64 {
        self.refusals.values().chain(self.errors.values()).sum::<u64>() + self.mismatches
    }

    /// Some work was done and none of it failed.
    pub fn is_clean(&self) -> bool {
        self.failures() == 0 && !self.databases.is_empty()
    }

    /// Such as `ORA-12514 x3, timed out x1`.
    pub fn describe_failures(&self) -> String {
        let refusals =
            self.refusals.iter().map(|(ora, n)| (Failure::Refused(*ora).to_string(), *n));
        let errors = self.errors.iter().map(|(cause, n)| (cause.clone(), *n));
        let mismatches = (self.mismatches > 0).then(|| ("mismatch".into(), self.mismatches));
        list(refusals.chain(errors).chain(mismatches))
    }

    /// Such as `east1 x4, west1 x4`.
    pub fn describe_databases(&self) -> String {
        list(self.databases.iter().map(|(name, n)| (name.escape_debug().to_string(), *n)))
    }
}

fn list(counts: impl Iterator<Item = (String, u64)>) -> String {
    let items: Vec<_> = counts.map(|(what, count)| format!("{what} x{count}")).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operations, seconds, operations_per_second: rate, unsent, .. } = self;
        let Latency { p50, p90, p99, p999, max, .. } = self.latency_us;
        let megabytes = self.bytes_per_second / 1e6;
        writeln!(
            f,
            "operations  {operations} in {seconds:.2} s: {rate:.0}/s, {megabytes:.1} MB/s"
        )?;
        if *operations + *unsent > 0 {
            write!(f, "latency µs  p50 {p50:.1}, p90 {p90:.1}, p99 {p99:.1}, ")?;
            writeln!(f, "p99.9 {p999:.1}, max {max:.1}")?;
        }
        if *unsent > 0 {
            writeln!(f, "unsent      {unsent}")?;
        }
        writeln!(f, "sessions    {}", self.describe_databases())?;
        write!(f, "failures    {}", self.describe_failures())
    }
}

/// One thread's share of a report.
#[derive(Debug)]
pub(crate) struct Tally {
    counts: Report,
    latencies_ns: Histogram<u64>,
}

impl Tally {
    pub fn new() -> anyhow::Result<Self> {
        let latencies_ns = Histogram::new_with_bounds(1, LONGEST_LATENCY_NS, 3)?;
        Ok(Self { counts: Report::default(), latencies_ns })
    }

    pub fn completed(&mut self, latency: Duration) {
        self.counts.operations += 1;
        self.latencies_ns.saturating_record(latency.as_nanos() as u64);
    }

    pub fn unsent(&mut self, waited: Duration, requests: u64) {
        self.counts.unsent += requests;
        self.latencies_ns.saturating_record_n(waited.as_nanos() as u64, requests);
    }

    pub fn reached(&mut self, database: &str) {
        add(&mut self.counts.databases, database.to_owned(), 1);
    }

    pub fn failed(&mut self, failure: Failure) {
        match failure {
            Failure::Mismatch => self.counts.mismatches += 1,
            Failure::Refused(error) => add(&mut self.counts.refusals, error, 1),
            other => add(&mut self.counts.errors, other.to_string(), 1),
        }
    }

    pub fn merge(&mut self, other: Self) -> anyhow::Result<()> {
        self.latencies_ns.add(other.latencies_ns)?;
        let (ours, theirs) = (&mut self.counts, other.counts);
        ours.operations += theirs.operations;
        ours.unsent += theirs.unsent;
        ours.mismatches += theirs.mismatches;
        theirs.databases.into_iter().for_each(|(key, n)| add(&mut ours.databases, key, n));
        theirs.refusals.into_iter().for_each(|(key, n)| add(&mut ours.refusals, key, n));
        theirs.errors.into_iter().for_each(|(key, n)| add(&mut ours.errors, key, n));
        Ok(())
    }

    pub fn into_report(self, window: Duration, exchange: Exchange) -> Report {
        let seconds = window.as_secs_f64();
        let rate = if seconds > 0.0 { self.counts.operations as f64 / seconds } else { 0.0 };
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| self.latencies_ns.value_at_quantile(quantile) as f64 / 1e3);
        let mean = self.latencies_ns.mean() / 1e3;
        Report {
            seconds,
            operations_per_second: rate,
            bytes_per_second: rate * f64::from(exchange.request_bytes + exchange.reply_bytes),
            latency_us: Latency { mean, p50, p90, p99, p999, max },
            ..self.counts
        }
    }
}

/// Once the map is full, new keys are counted together under the default key.
fn add<K: Ord + Default>(counts: &mut BTreeMap<K, u64>, key: K, count: u64) {
    let has_room = counts.len() < MAX_KEYS || counts.contains_key(&key);
    *counts.entry(if has_room { key } else { K::default() }).or_default() += count;
}
