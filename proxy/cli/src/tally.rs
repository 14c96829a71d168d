//! A count of sessions that cannot pass for zero while some are out of sight.

use std::fmt;

use serde::{Serialize, Serializer};
use tnsgate_control::proxy::Sessions;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tally {
    pub seen: u64,
    /// There may be more.
    pub partial: bool,
}

impl Tally {
    pub fn total(sessions: &Sessions) -> Self {
        let seen = sessions.counts.iter().map(|count| count.sessions).sum();
        Self { seen, partial: !sessions.unseen.is_empty() }
    }

    fn number(self) -> Option<u64> {
        (self.seen > 0 || !self.partial).then_some(self.seen)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number() {
            Some(seen) => write!(f, "{seen}{}", if self.partial { "+" } else { "" }),
            None => f.write_str("unknown"),
        }
    }
}

impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.number().serialize(serializer)
    }
}
