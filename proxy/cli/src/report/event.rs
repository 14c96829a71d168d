//! A line of `tnsgate events`.

use jiff::Timestamp;
use serde_json::{Value, json};
use tnsgate_routing::fan::Event;

use super::{Report, printable};

impl Report for Event {
    fn text(&self) -> String {
        let detail = self.detail.iter().map(|detail| format!("detail={detail:?}"));
        printable(&self.arguments().into_iter().chain(detail).collect::<Vec<_>>().join(" "))
    }

    fn json(&self) -> Value {
        let time = self.time.and_then(|time| Timestamp::UNIX_EPOCH.checked_add(time).ok());
        let mut event = json!(self);
        event["time"] = json!(time.map(|time| time.to_string()));
        event
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tnsgate_routing::fan::{Kind, Status};

    use super::*;

    #[test]
    fn an_event_is_one_line() {
        let event = Event {
            database: Some("east1".into()),
            time: Some(Duration::from_millis(1500)),
            detail: Some("no\nanswer".into()),
            ..Event::new(Kind::Database, Status::Down)
        };
        assert_eq!(
            event.text(),
            "DATABASE VERSION=1.0 database=east1 status=down timestamp=1970-01-01 00:00:01 \
             timezone=+00:00 detail=\"no\\nanswer\""
        );
        assert_eq!(event.json()["time"], "1970-01-01T00:00:01.5Z");
    }
}
