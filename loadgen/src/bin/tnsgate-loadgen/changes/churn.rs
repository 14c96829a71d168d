//! What a stream of table changes takes from the connect rate.

use std::fmt;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use tnsgate_control::agent::Request;
use tnsgate_loadgen::{Pattern, Workload, interrupt};
use tnsgate_routing::fan::{Event, Kind, Status};

use super::estate::Estate;

const INTERVAL: Duration = Duration::from_millis(10);
/// A machine's speed drifts, so windows are short, and many.
const CHANGES_IN_WINDOW: u32 = 24;
const PAIRS: u32 = 120;
const WARM_UP: Duration = Duration::from_secs(1);

pub struct Cost {
    pub percent: f64,
    standard_error: f64,
    quiet_rate: f64,
    tables_per_second: f64,
}

/// One storm runs throughout, with the changes on and off in turns.
pub fn measure(estate: &Estate) -> anyhow::Result<Cost> {
    let duration = INTERVAL * CHANGES_IN_WINDOW * PAIRS * 2 + WARM_UP * 3;
    let storm =
        Workload { pattern: Pattern::Storm, ..Workload::oltp(estate.target("s0"), 16, duration) };
    let tables = || estate.proxy.status()?["table_version"].as_u64().context("no table_version");
    let before = tables()?;
    let pairs = thread::scope(|scope| {
        let storm = scope.spawn(|| storm.run());
        sleep(WARM_UP);
        let pairs = (0..PAIRS)
            .map(|_| Ok((window(estate, false)?, window(estate, true)?)))
            .collect::<anyhow::Result<Vec<_>>>();
        ensure!(
            !storm.is_finished(),
            "the storm ended before the last window: the changes came too slowly"
        );
        let report = storm.join().map_err(|_| anyhow!("the storm panicked"))??;
        ensure!(report.is_clean(), "the storm failed: {}", report.describe_failures());
        pairs
    })?;
    let mean = |value: &dyn Fn(&(Window, Window)) -> f64| {
        pairs.iter().map(value).sum::<f64>() / f64::from(PAIRS)
    };
    let quiet_rate = mean(&|(quiet, _)| quiet.rate);
    let loss = |(quiet, busy): &(Window, Window)| (quiet.rate - busy.rate) / quiet_rate * 100.0;
    let percent = mean(&loss);
    Ok(Cost {
        percent,
        standard_error: (mean(&|pair| (loss(pair) - percent).powi(2)) / f64::from(PAIRS - 1))
            .sqrt(),
        quiet_rate,
        tables_per_second: (tables()? - before) as f64
            / f64::from(PAIRS)
            / mean(&|(_, busy)| busy.seconds),
    })
}

struct Window {
    rate: f64,
    seconds: f64,
}

/// Each change takes an instance from another service of the storm's pool, or gives it back.
fn window(estate: &Estate, with_changes: bool) -> anyhow::Result<Window> {
    interrupt::check()?;
    let logons = || estate.databases[0].counts().logons;
    let (began, before) = (Instant::now(), logons());
    for (step, status) in
        (1..=CHANGES_IN_WINDOW).zip([Status::Down, Status::Up].into_iter().cycle())
    {
        if with_changes {
            let [reason, service, instance] =
                [Event::USER, "s1", "a0_1"].map(|word| Some(word.into()));
            estate
                .send(&Request::Fan(Event {
                    reason,
                    service,
                    instance,
                    ..Event::new(Kind::ServiceMember, status)
                }))?
                .finish()?;
        }
        sleep((INTERVAL * step).saturating_sub(began.elapsed()));
    }
    let seconds = began.elapsed().as_secs_f64();
    Ok(Window { rate: (logons() - before) as f64 / seconds, seconds })
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { percent, standard_error, quiet_rate, tables_per_second } = self;
        write!(
            f,
            "{percent:.1}% ± {standard_error:.1} of {quiet_rate:.0} a second, at {tables_per_second:.0} tables a second"
        )
    }
}
