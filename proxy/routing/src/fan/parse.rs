//! Reading the arguments that Oracle Clusterware gives a callout.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::words::TIME_FORMAT;
use super::{Event, Kind, Status};
use crate::config::suggest;

/// In bytes. Real events are about 200.
pub const MAX_TEXT: usize = 4096;

const TYPE: &str = "event_type";
const TIMESTAMP: &str = "timestamp";
const KEYS: [&str; 11] = [
    TYPE,
    TIMESTAMP,
    "timezone",
    "service",
    "database",
    "instance",
    "host",
    "status",
    "reason",
    "card",
    "db_domain",
];
/// Callouts get these too, but they say nothing about where a client can go.
const IGNORED_TYPES: [&str; 9] = [
    "ASM",
    "ASM_INSTANCE",
    "ASMINSTANCE",
    "LISTENER",
    "NODEAPP",
    "SERVICEMETRICS",
    "SERVICE_PRECONNECT",
    "SRV_PRECONNECT",
    "VIP",
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("the event is longer than {MAX_TEXT} bytes")]
    TooLong,
    #[error("the event holds a control character")]
    ControlCharacter,
    #[error("the event has no type, such as SERVICEMEMBER, as its first word")]
    NoType,
    #[error("a {} event needs `{}=`", .0.word(), .1)]
    Missing(Kind, &'static str),
    #[error("`{0}` is given twice")]
    Repeated(&'static str),
    #[error("`{}` is not of the form key=value", .0.escape_debug())]
    Stray(String),
    #[error("bad {key} `{}`; {fix}", .value.escape_debug())]
    Bad { key: &'static str, value: String, fix: String },
}

impl Event {
    /// `None` is an event of a type that does not bear on routing. It does not matter how the text
    /// is split into `words`. A timestamp without a `timezone` is read in `local_zone`.
    pub fn parse(
        words: &[impl AsRef<str>],
        local_zone: &TimeZone,
    ) -> Result<Option<Self>, ParseError> {
        let fields = Fields::read(words)?;
        let kind = fields.get(TYPE).ok_or(ParseError::NoType)?;
        if is_ignored(kind) {
            return Ok(None);
        }
        let kind = one_of(TYPE, kind, Kind::ALL, Kind::word)?;
        let need = |key| fields.get(key).ok_or(ParseError::Missing(kind, key));
        let status = one_of("status", need("status")?, Status::ALL, Status::word)?;
        needed_keys(kind).iter().try_for_each(|key| need(key).map(drop))?;

        let text = |key| fields.get(key).map(String::from);
        let card = |card: &str| card.parse().map_err(|_| bad("card", card, "expected a number"));
        let zone = fields.get("timezone").map(zone).transpose()?;
        let zone = zone.as_ref().unwrap_or(local_zone);
        Ok(Some(Self {
            kind,
            status,
            reason: fields.get("reason").map(str::to_ascii_uppercase),
            service: text("service"),
            database: text("database"),
            instance: text("instance"),
            host: text("host"),
            db_domain: text("db_domain"),
            card: fields.get("card").map(card).transpose()?,
            time: fields.get(TIMESTAMP).map(|timestamp| time(timestamp, zone)).transpose()?,
            detail: None,
        }))
    }
}

/// The values of [`KEYS`].
struct Fields(BTreeMap<&'static str, String>);

impl Fields {
    fn read(words: &[impl AsRef<str>]) -> Result<Self, ParseError> {
        let words = words.iter().map(AsRef::as_ref);
        if words.clone().map(|word| word.len() + 1).sum::<usize>() > MAX_TEXT + 1 {
            return Err(ParseError::TooLong);
        }
        let mut fields = Self(BTreeMap::new());
        let mut in_unknown_value = false;
        let mut words = words.flat_map(str::split_whitespace).enumerate().peekable();
        if words.clone().any(|(_, word)| word.contains(char::is_control)) {
            return Err(ParseError::ControlCharacter);
        }
        while let Some((position, word)) = words.next() {
            let (name, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if position == 0 || (is_type(word) && fields.get(TYPE).is_none()) => {
                    (TYPE, word)
                }
                None if in_unknown_value => continue,
                None => return Err(ParseError::Stray(word.into())),
            };
            let name = if name.eq_ignore_ascii_case("cardinality") { "card" } else { name };
            let key = KEYS.into_iter().find(|key| key.eq_ignore_ascii_case(name));
            in_unknown_value = key.is_none();
            let Some(key) = key else { continue };
            let value = match words.next_if(|(_, next)| key == TIMESTAMP && !next.contains('=')) {
                Some((_, time_of_day)) => format!("{value} {time_of_day}"),
                None => value.into(),
            };
            fields.insert(key, value)?;
        }
        Ok(fields)
    }

    fn insert(&mut self, key: &'static str, value: String) -> Result<(), ParseError> {
        // The type may come both as the first word and as a key.
        let restated =
            key == TYPE && self.get(TYPE).is_some_and(|t| t.eq_ignore_ascii_case(&value));
        match self.0.insert(key, value) {
            Some(_) if !restated => Err(ParseError::Repeated(key)),
            _ => Ok(()),
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}

fn is_ignored(word: &str) -> bool {
    IGNORED_TYPES.iter().any(|ignored| ignored.eq_ignore_ascii_case(word))
}

fn is_type(word: &str) -> bool {
    is_ignored(word) || Kind::ALL.iter().any(|kind| kind.word().eq_ignore_ascii_case(word))
}

/// Without one of these, an event would reach further than Oracle meant it to.
fn needed_keys(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::ServiceMember => &["service", "database", "instance"],
        Kind::Service => &["service", "database"],
        Kind::Instance => &["database", "instance"],
        Kind::Database => &["database"],
        Kind::Node => &["host"],
    }
}

fn one_of<T: Copy, const N: usize>(
    key: &'static str,
    value: &str,
    all: [T; N],
    word: fn(T) -> &'static str,
) -> Result<T, ParseError> {
    let found = all.into_iter().find(|&one| word(one).eq_ignore_ascii_case(value));
    found.ok_or_else(|| bad(key, value, &suggest(value, all.into_iter().map(word))))
}

fn zone(text: &str) -> Result<TimeZone, ParseError> {
    if ["UTC", "GMT", "Z"].iter().any(|utc| utc.eq_ignore_ascii_case(text)) {
        return Ok(TimeZone::UTC);
    }
    let offset =
        ["%:z", "%z"].iter().find_map(|format| strtime::parse(format, text).ok()?.offset());
    offset.map(TimeZone::fixed).ok_or_else(|| bad("timezone", text, "expected one like -07:00"))
}

/// Of an hour that comes twice, it takes the first, which cuts the fewer sessions.
fn time(text: &str, zone: &TimeZone) -> Result<Duration, ParseError> {
    let read = |format| {
        let local = DateTime::strptime(format!("{format}%.f"), text).ok()?;
        zone.to_timestamp(local).ok()?.duration_since(Timestamp::UNIX_EPOCH).try_into().ok()
    };
    let fix = "expected one like 2027-01-31 23:59:00 or 31-Jan-2027 23:59:00";
    let time = [TIME_FORMAT, "%d-%b-%Y %H:%M:%S"].into_iter().find_map(read);
    time.ok_or_else(|| bad(TIMESTAMP, text, fix))
}

fn bad(key: &'static str, value: &str, fix: &str) -> ParseError {
    ParseError::Bad { key, value: value.into(), fix: fix.into() }
}
