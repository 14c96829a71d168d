//! The `changes` command: how soon the agent's decisions reach clients, and what they cost.

mod churn;
mod cut;
mod delay;
mod estate;

use std::path::PathBuf;
use std::time::Duration;

use tnsgate_loadgen::Proxy;

use crate::say;
use estate::{Estate, Shape};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The proxy, with tnsgate-agent beside it [default: the tnsgate beside this program]
    #[arg(long, value_name = "PATH")]
    tnsgate: Option<PathBuf>,
    /// Which measurements to make
    #[arg(long, value_delimiter = ',', default_value = "delay,scale,cut,churn")]
    only: Vec<Measurement>,
    /// Services, and instances, in the large files
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(4..=100_000))]
    scale: u32,
    /// Open sessions at a cut
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(2..=100_000))]
    sessions: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Measurement {
    Delay,
    Scale,
    Cut,
    Churn,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let binary = Proxy::find_binary(self.tnsgate.as_deref())?;
        let start = |shape, size, top| Estate::start(&binary, shape, size, top);
        say("| Measurement | Result | Target | |\n|---|---|---|---|")?;
        for measurement in &self.only {
            match measurement {
                Measurement::Delay => {
                    let delays = delay::measure(&start(Shape::SmallPools, 100, "")?, 1000)?;
                    times(
                        "An order to the first connection routed by it, 100 services",
                        delays,
                        99,
                        5,
                    )?;
                }
                Measurement::Scale => {
                    for (shape, change) in [
                        (Shape::SmallPools, "pools of 4, a relocation"),
                        (Shape::OnePool, "one pool, a drain that changes every service"),
                    ] {
                        let delays = delay::measure(&start(shape, self.scale, "")?, 40)?;
                        times(
                            &format!("The same, {} services and instances: {change}", self.scale),
                            delays,
                            100,
                            250,
                        )?;
                    }
                }
                Measurement::Cut => {
                    for (fast_path, cut) in
                        [("auto", 1), ("auto", self.sessions), ("off", self.sessions)]
                    {
                        let top = if fast_path == "off" { "fast_path = 'off'" } else { "" };
                        let (path, delays) =
                            cut::measure(&start(Shape::SmallPools, 100, top)?, self.sessions, cut)?;
                        times(
                            &format!(
                                "A cut of {cut} of {} sessions ({path}) to each blocked call's failure",
                                self.sessions
                            ),
                            delays,
                            100,
                            100,
                        )?;
                    }
                }
                Measurement::Churn => {
                    let cost = churn::measure(&start(Shape::SmallPools, 100, "")?)?;
                    row(
                        "Connect rate lost to 100 changes a second, 100 services",
                        &cost.to_string(),
                        "under 5%",
                        cost.percent < 5.0,
                    )?;
                }
            }
        }
        Ok(())
    }
}

fn times(
    what: &str,
    mut delays: Vec<Duration>,
    percentile: usize,
    target_ms: u64,
) -> anyhow::Result<()> {
    delays.sort();
    let at = |percentile: usize| {
        delays
            .get((delays.len() * percentile).div_ceil(100).saturating_sub(1))
            .copied()
            .unwrap_or(Duration::MAX)
    };
    let [p50, p99, max] = [50, 99, 100].map(|percentile| at(percentile).as_secs_f64() * 1000.0);
    let result = format!("p50 {p50:.1} ms, p99 {p99:.1} ms, max {max:.1} ms, of {}", delays.len());
    let which = if percentile == 100 { "max".into() } else { format!("p{percentile}") };
    row(
        what,
        &result,
        &format!("{which} under {target_ms} ms"),
        at(percentile) < Duration::from_millis(target_ms),
    )
}

fn row(what: &str, result: &str, target: &str, is_met: bool) -> anyhow::Result<()> {
    say(format_args!(
        "| {what} | {result} | {target} | {} |",
        if is_met { "met" } else { "MISSED" }
    ))
}
