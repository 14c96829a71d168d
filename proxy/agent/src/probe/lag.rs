//! How far a replica may be behind.

use std::time::{Duration, Instant};

use chrono::NaiveDateTime;

use super::printable;

/// A healthy standby hears from its primary about once a second, and its times have no fractions.
const SLACK: Duration = Duration::from_secs(3);
/// Beyond a century, a figure is nonsense.
const MAX_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;

/// The error says why it is unknown.
pub type Lag = Result<Duration, String>;

/// The `apply lag` row of a standby's statistics.
#[derive(Debug, Clone, Copy)]
pub struct ApplyLag<'r> {
    pub value: Option<&'r str>,
    pub time_computed: Option<&'r str>,
    pub datum_time: Option<&'r str>,
}

/// Remembers since when `DATUM_TIME` has stood still.
#[derive(Debug, Default)]
pub struct DatumWatch(Option<(NaiveDateTime, Instant)>);

impl DatumWatch {
    pub fn lag(&mut self, row: ApplyLag, now: Instant, stale: Duration) -> Lag {
        let text = row.value.ok_or("apply lag is NULL")?;
        let value = interval(text)
            .ok_or_else(|| format!("apply lag \"{}\" is no interval", printable(text)))?;
        let datum = row.datum_time.and_then(time).ok_or("apply lag has no readable DATUM_TIME")?;
        let unchanged = self.0.filter(|(seen, _)| *seen == datum);
        let (_, since) = *self.0.insert(unchanged.unwrap_or((datum, now)));
        let computed = row.time_computed.and_then(time);
        let stated = computed.and_then(|computed| (computed - datum).to_std().ok());
        let age = stated.unwrap_or_default().max(now.saturating_duration_since(since));
        if age > stale {
            return Err(format!("apply lag is stale: no news from the primary for over {stale:?}"));
        }
        Ok(value + age.saturating_sub(SLACK))
    }
}

/// One incoming GoldenGate path. A stalled Replicat freezes its lag, while the age grows.
pub fn heartbeat_lag(lag: Option<f64>, age: Option<f64>, period: Duration) -> Lag {
    // Both compare two hosts' clocks, so they can be a little under zero.
    let figure = |name, value: Option<f64>| {
        let value = value.ok_or_else(|| format!("GoldenGate's {name} is NULL"))?;
        seconds(if (-SLACK.as_secs_f64()..0.0).contains(&value) { 0.0 } else { value })
            .ok_or_else(|| format!("GoldenGate's {name} is out of range: {value:?}"))
    };
    Ok(figure("lag", lag)? + figure("heartbeat age", age)?.saturating_sub(period))
}

pub fn worst(paths: impl IntoIterator<Item = Lag>) -> Lag {
    let lags = paths.into_iter().collect::<Result<Vec<_>, _>>()?;
    lags.into_iter().max().ok_or_else(|| "GG_LAG has no incoming path".into())
}

/// A standby of a GoldenGate replica is behind by both; a plain primary by neither.
pub fn total(apply: Option<Lag>, goldengate: Option<Lag>) -> Lag {
    apply.into_iter().chain(goldengate).sum()
}

pub fn seconds(value: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(value).ok().filter(|_| value <= MAX_SECONDS)
}

/// `+DD HH:MM:SS`, perhaps with a fraction.
fn interval(text: &str) -> Option<Duration> {
    let text = text.trim();
    let (days, clock) = text.strip_prefix('+').unwrap_or(text).split_once(' ')?;
    let (hours, clock) = clock.split_once(':')?;
    let (minutes, rest) = clock.split_once(':')?;
    let whole = |text: &str, limit| text.parse::<u32>().ok().filter(|value| *value < limit);
    let minutes = (whole(days, 36_500)? * 24 + whole(hours, 24)?) * 60 + whole(minutes, 60)?;
    let rest = rest.parse().ok().filter(|rest| *rest < 60.0).and_then(seconds)?;
    Some(Duration::from_secs(u64::from(minutes) * 60) + rest)
}

fn time(text: &str) -> Option<NaiveDateTime> {
    NaiveDateTime::parse_from_str(text.trim(), "%m/%d/%Y %H:%M:%S").ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const STALE: Duration = Duration::from_secs(10);
    const MIDNIGHT: &str = "01/01/2026 00:00:00";

    fn secs(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn row<'r>(value: &'r str, computed: &'r str, datum: &'r str) -> ApplyLag<'r> {
        ApplyLag { value: Some(value), time_computed: Some(computed), datum_time: Some(datum) }
    }

    fn first_lag(row: ApplyLag) -> Lag {
        DatumWatch::default().lag(row, Instant::now(), STALE)
    }

    #[test]
    fn reads_intervals() {
        assert_eq!(interval("+00 00:00:00"), Some(secs(0)));
        assert_eq!(interval("+02 03:04:05"), Some(secs(183_845)));
        assert_eq!(interval(" +100 00:00:01.500 "), Some(Duration::from_millis(8_640_001_500)));
    }

    #[test]
    fn nonsense_is_unknown() {
        let values = ["", "7", "-00 00:00:01", "+00 00:61:00", "+00 00:00:NaN", "+00 00:00:-1"];
        for value in values.into_iter().chain(["+4000000000 00:00:00", "+00 00:00"]) {
            assert!(first_lag(row(value, MIDNIGHT, MIDNIGHT)).is_err(), "{value}");
        }
        let good = row("+00 00:00:01", MIDNIGHT, MIDNIGHT);
        assert!(first_lag(ApplyLag { value: None, ..good }).unwrap_err().contains("NULL"));
        assert!(first_lag(ApplyLag { datum_time: None, ..good }).is_err());
        assert!(first_lag(ApplyLag { datum_time: Some("13/45/2026 00:00:00"), ..good }).is_err());
    }

    #[test]
    fn the_stated_age_counts_beyond_the_slack() {
        let heard = |datum| first_lag(row("+00 00:00:02", MIDNIGHT, datum));
        assert_eq!(heard("12/31/2025 23:59:57"), Ok(secs(2)));
        assert_eq!(heard("12/31/2025 23:59:50"), Ok(secs(9)));
        assert!(heard("12/31/2025 23:59:49").unwrap_err().contains("stale"));
        assert_eq!(heard("01/01/2026 00:00:01"), Ok(secs(2)));
    }

    #[test]
    fn a_frozen_row_ages_until_it_moves() {
        let (mut watch, start) = (DatumWatch::default(), Instant::now());
        let mut lag_at =
            |after, time| watch.lag(row("+00 00:00:00", time, time), start + secs(after), STALE);
        assert_eq!(lag_at(0, MIDNIGHT), Ok(secs(0)));
        assert_eq!(lag_at(8, MIDNIGHT), Ok(secs(5)));
        assert!(lag_at(11, MIDNIGHT).is_err());
        assert_eq!(lag_at(12, "01/01/2026 00:00:12"), Ok(secs(0)));
    }

    #[test]
    fn goldengate_takes_the_worst_path() {
        let path = |lag, age| heartbeat_lag(Some(lag), Some(age), secs(60));
        assert_eq!(worst([path(5.0, 59.0), path(1.0, 70.0)]), Ok(secs(11)));
        assert_eq!(path(-0.2, 0.0), Ok(secs(0)));
        for bad in [path(-60.0, 0.0), path(f64::NAN, 0.0), path(0.0, 1e300), worst([])] {
            assert!(bad.is_err());
        }
        assert!(worst([path(1.0, 1.0), heartbeat_lag(Some(1.0), None, secs(60))]).is_err());
    }

    #[test]
    fn both_kinds_add_up() {
        assert_eq!(total(None, None), Ok(secs(0)));
        assert_eq!(total(Some(Ok(secs(2))), Some(Ok(secs(3)))), Ok(secs(5)));
        assert_eq!(total(Some(Ok(secs(2))), Some(Err("why".into()))), Err("why".into()));
    }
}
