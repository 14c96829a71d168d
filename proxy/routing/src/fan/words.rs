//! An event as a callout's arguments.

use jiff::Timestamp;

use super::{Event, Kind, Status};

pub(super) const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S";

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::ServiceMember, Self::Service, Self::Instance, Self::Database, Self::Node];

    pub fn word(self) -> &'static str {
        match self {
            Self::ServiceMember => "SERVICEMEMBER",
            Self::Service => "SERVICE",
            Self::Instance => "INSTANCE",
            Self::Database => "DATABASE",
            Self::Node => "NODE",
        }
    }
}

impl Status {
    pub const ALL: [Self; 5] =
        [Self::Up, Self::Down, Self::NodeDown, Self::NotRestarting, Self::Unknown];

    pub fn word(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Down => "down",
            Self::NodeDown => "nodedown",
            Self::NotRestarting => "not_restarting",
            Self::Unknown => "unknown",
        }
    }
}

impl Event {
    /// In Oracle's order, to the second, and without the keys that have no value.
    pub fn arguments(&self) -> Vec<String> {
        let word = |value: &Option<String>| value.as_deref().map(one_word);
        let time = self.time.and_then(|time| Timestamp::UNIX_EPOCH.checked_add(time).ok());
        let pairs = [
            ("VERSION", Some("1.0".into())),
            ("service", word(&self.service)),
            ("database", word(&self.database)),
            ("instance", word(&self.instance)),
            ("host", word(&self.host)),
            ("status", Some(self.status.word().into())),
            ("reason", word(&self.reason)),
            ("card", self.card.map(|card| card.to_string())),
            ("timestamp", time.map(|time| time.strftime(TIME_FORMAT).to_string())),
            ("timezone", time.map(|_| "+00:00".into())),
            ("db_domain", word(&self.db_domain)),
        ];
        let pairs = pairs.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        std::iter::once(self.kind.word().into()).chain(pairs).collect()
    }
}

/// Callouts split on spaces, so a value with one could pass for another key.
fn one_word(value: &str) -> String {
    value.replace(|c: char| c.is_whitespace() || c.is_control(), "_")
}
