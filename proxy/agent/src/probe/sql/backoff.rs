//! When a password that was refused may be tried again.
//!
//! Oracle's default profile locks an account after 10 wrong passwords in a row, however far apart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const WRONG_PASSWORD: &[u32] = &[1005, 1017];
/// Locked, expired, or not allowed to log on so. Trying again does not lock the account.
const UNUSABLE_ACCOUNT: &[u32] = &[1031, 1045, 28000, 28001, 28009, 28040, 28041];
const FIRST_WAIT: Duration = Duration::from_secs(10);
/// After each round of wrong passwords.
const WAITS: [Duration; 4] =
    [FIRST_WAIT, Duration::from_mins(2), Duration::from_mins(30), Duration::from_hours(6)];
const STEADY_WAIT: Duration = Duration::from_mins(1);
const MAX_WRONG: u32 = 7;
/// One database's refusal says little about another's account. This many are a pattern.
const MAX_REFUSERS: usize = 3;

/// Of one user with one password, across all databases.
#[derive(Debug, Default)]
pub struct Backoff {
    /// The databases that refuse it, and how many wrong passwords each has counted.
    refusers: BTreeMap<String, u32>,
    retries: usize,
    last: Option<Refusal>,
}

#[derive(Debug)]
struct Refusal {
    text: String,
    at: Instant,
    wait: Duration,
}

impl Backoff {
    /// The error says why not.
    pub fn allows(&self, database: &str, now: Instant) -> Result<(), String> {
        let Some(Refusal { text, at, wait }) = &self.last else { return Ok(()) };
        let wait = match self.refusers.get(database) {
            None if self.refusers.len() < MAX_REFUSERS => return Ok(()),
            None if self.wrong() < MAX_WRONG => *wait,
            Some(0) => STEADY_WAIT.min(*wait),
            Some(_) if self.wrong() < MAX_WRONG => *wait,
            _ => return Err(format!("{text}; not tried again until the password changes")),
        };
        if now.saturating_duration_since(*at) < wait {
            return Err(format!("{text}; the next logon waits {wait:?}, or for a new password"));
        }
        Ok(())
    }

    /// As `allows`, and a retry then shuts the door behind it.
    pub fn begin(&mut self, database: &str, now: Instant) -> Result<(), String> {
        self.allows(database, now)?;
        let is_retry = self.refusers.contains_key(database) || self.refusers.len() >= MAX_REFUSERS;
        if let Some(last) = self.last.as_mut().filter(|_| is_retry) {
            (last.at, last.wait) = (now, FIRST_WAIT);
            self.retries += 1;
        }
        Ok(())
    }

    /// Errors that are not about the account are ignored.
    pub fn failed(&mut self, database: &str, code: u32, text: &str, now: Instant) {
        let is_wrong = WRONG_PASSWORD.contains(&code);
        if !is_wrong && !UNUSABLE_ACCOUNT.contains(&code) {
            return;
        }
        *self.refusers.entry(database.into()).or_default() += u32::from(is_wrong);
        let wait = WAITS[self.retries.min(WAITS.len() - 1)];
        let wait = if is_wrong { wait } else { wait.min(STEADY_WAIT) };
        self.last = Some(Refusal { text: text.into(), at: now, wait });
    }

    pub fn succeeded(&mut self, database: &str) {
        let was_retry = self.refusers.len() >= MAX_REFUSERS || self.refusers.contains_key(database);
        self.refusers.remove(database);
        if self.refusers.is_empty() {
            *self = Self::default();
        } else if let Some(last) = self.last.as_mut().filter(|_| was_retry) {
            // Whoever mended this account may have mended the others.
            last.wait = Duration::ZERO;
        }
    }

    fn wrong(&self) -> u32 {
        self.refusers.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which logons are made, if each database asks every ten and gets that error.
    fn logons(databases: &[&str], code: u32, seconds: u64) -> Vec<u64> {
        let (mut backoff, start, mut made) = (Backoff::default(), Instant::now(), Vec::new());
        for second in (0..seconds).step_by(10) {
            let now = start + Duration::from_secs(second);
            for database in databases {
                if backoff.begin(database, now).is_ok() {
                    backoff.failed(database, code, "no", now);
                    made.push(second);
                }
            }
        }
        made
    }

    #[test]
    fn a_wrong_password_never_locks_the_account() {
        let week = 7 * 86_400;
        assert_eq!(logons(&["rac"; 16], 1017, week), [0, 10, 130, 1930, 23_530, 45_130, 66_730]);
        let many = Vec::from_iter("a b c d e f g h i j k l".split(' '));
        assert_eq!(logons(&many, 1017, week).len(), MAX_WRONG as usize);
    }

    #[test]
    fn an_expired_password_is_tried_each_minute() {
        assert_eq!(logons(&["east"], 28001, 200), [0, 10, 70, 130, 190]);
    }

    #[test]
    fn other_errors_cause_no_wait() {
        assert_eq!(logons(&["east"], 1033, 30), [0, 10, 20]);
    }

    #[test]
    fn one_refuser_does_not_bar_another_database() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        backoff.failed("east", 1017, "no", now);
        assert_eq!(backoff.begin("west", now), Ok(()));
        backoff.succeeded("west");
        assert!(backoff.begin("east", now).is_err());
    }

    #[test]
    fn one_retry_runs_at_a_time_and_its_success_frees_all() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        backoff.failed("east", 1017, "no", now);
        assert_eq!(backoff.begin("east", now + FIRST_WAIT), Ok(()));
        assert!(backoff.begin("east", now + FIRST_WAIT).is_err());
        backoff.succeeded("east");
        assert_eq!(backoff.begin("east", now + FIRST_WAIT), Ok(()));
    }
}
