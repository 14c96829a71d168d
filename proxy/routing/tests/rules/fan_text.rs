//! FAN events as callout arguments.

use std::time::Duration;

use jiff::tz::{self, TimeZone};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tnsgate_routing::fan::{Event, Kind, MAX_TEXT, ParseError, Status};

use crate::seeded;

const LOCAL: TimeZone = TimeZone::fixed(tz::offset(2));
/// 2027-01-04 12:00:00 UTC.
const NOON: Duration = Duration::from_secs(1_799_064_000);

fn parse(text: &str) -> Result<Option<Event>, ParseError> {
    Event::parse(&[text], &LOCAL)
}

fn member_down() -> Event {
    Event {
        reason: Some("USER".into()),
        service: Some("sales.example.com".into()),
        database: Some("east1".into()),
        instance: Some("east1a".into()),
        host: Some("db1".into()),
        card: Some(1),
        time: Some(NOON),
        ..Event::new(Kind::ServiceMember, Status::Down)
    }
}

#[test]
fn arguments_are_in_callout_format_and_leave_out_the_detail() {
    let event = Event { detail: Some("an operator stopped it".into()), ..member_down() };
    assert_eq!(
        event.arguments().join("|"),
        "SERVICEMEMBER|VERSION=1.0|service=sales.example.com|database=east1|instance=east1a|\
         host=db1|status=down|reason=USER|card=1|timestamp=2027-01-04 12:00:00|timezone=+00:00"
    );
}

#[test]
fn a_value_cannot_pass_for_another_key() {
    let event = Event { host: Some("db1\nstatus=up".into()), ..member_down() };
    assert_eq!(parse(&event.arguments().join(" ")).unwrap().unwrap().status, Status::Down);
}

#[test]
fn every_style_of_one_event_reads_the_same() {
    let place = "service=sales.example.com database=east1 instance=east1a host=db1";
    for text in [
        "SERVICEMEMBER VERSION=1.0 @ status=down reason=USER card=1 \
         timestamp=2027-01-04 05:00:00 timezone=-07:00 db_domain=",
        "servicemember TimeZone=+0530 Timestamp=04-JAN-2027 17:30:00 STATUS=DOWN reason=user \
         cardinality=1 @\r\n",
        "VERSION=1.0 event_type=SERVICEMEMBER @ status=down reason=USER drain_timeout=60 card=1 \
         timestamp=2027-01-04 14:00:00 timezone=",
        "@ SERVICEMEMBER event_type=servicemember status=down reason=USER card=1 timezone=UTC \
         timestamp=4-Jan-2027 12:00:00.000 reported=Mon Jan 4 12:00:01 UTC 2027",
    ] {
        let text = text.replace('@', place);
        assert_eq!(parse(&text), Ok(Some(member_down())), "{text}");
        let words: Vec<_> = text.split(' ').collect();
        assert_eq!(Event::parse(&words, &LOCAL), Ok(Some(member_down())), "{text}");
    }
}

#[test]
fn empty_values_are_absent() {
    let node = Event { host: Some("db1".into()), ..Event::new(Kind::Node, Status::NodeDown) };
    let text = "NODE VERSION=1.0 host=db1 incarn=7 status=nodedown reason= card= timestamp=";
    assert_eq!(parse(text), Ok(Some(node)));
}

#[test]
fn other_types_are_ignored() {
    for kind in ["ASM", "srv_preconnect", "event_type=VIP"] {
        assert_eq!(parse(&format!("{kind} VERSION=1.0 status=preconn_up")), Ok(None));
    }
}

#[test]
fn mistakes_are_named() {
    for (text, message) in [
        ("", "has no type"),
        ("VERSION=1.0 status=up", "has no type"),
        ("SERVCE status=up", "`SERVICE`"),
        ("NODE host=a", "a NODE event needs `status=`"),
        ("NODE status=down host=", "needs `host=`"),
        ("SERVICE status=up database=a", "needs `service=`"),
        ("SERVICEMEMBER status=up service=s database=a", "needs `instance=`"),
        ("INSTANCE status=up instance=a", "needs `database=`"),
        ("NODE host=a status=sideways", "bad status `sideways`"),
        ("NODE host=a status=up STATUS=down", "`status` is given twice"),
        ("NODE host=a status=up event_type=SERVICE", "`event_type` is given twice"),
        ("NODE host=a b status=up", "`b` is not of the form"),
        ("NODE host=a status=up card=-1", "bad card"),
        ("NODE host=a status=up timestamp=2027-01-04", "bad timestamp"),
        ("NODE host=a status=up timestamp=2027-02-30 12:00:00", "bad timestamp"),
        ("NODE host=a status=up timestamp=1969-01-04 12:00:00", "bad timestamp"),
        ("NODE host=a status=up timezone=PDT", "bad timezone"),
        ("NODE host=\x1b[2J status=up", "control character"),
        (&"x".repeat(MAX_TEXT + 1), "longer than"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

prop_compose! {
    fn events()(
        kind in select(&Kind::ALL[..]),
        status in select(&Status::ALL[..]),
        names in prop::array::uniform4("[a-zA-Z0-9_.$#=-]{1,30}"),
        reason in prop::option::of("[A-Z_]{1,12}"),
        db_domain in prop::option::of("[a-z.]{1,12}"),
        card in any::<Option<u32>>(),
        seconds in prop::option::of(0..200_000_000_000u64),
    ) -> Event {
        let [service, database, instance, host] = names.map(Some);
        let (time, detail) = (seconds.map(Duration::from_secs), None);
        Event { kind, status, reason, service, database, instance, host, db_domain, card, time, detail }
    }
}

proptest! {
    #![proptest_config(seeded::cases(2000))]

    #[test]
    fn arguments_read_back_in_any_order(
        (event, words) in events().prop_flat_map(|event| {
            (Just(event.clone()), Just(event.arguments()).prop_shuffle())
        })
    ) {
        prop_assert_eq!(Event::parse(&words, &LOCAL), Ok(Some(event.clone())));
        prop_assert_eq!(parse(&words.join(" ")), Ok(Some(event)));
    }

    #[test]
    fn damaged_text_is_refused_printably_or_reads_as_a_sound_event(
        event in events(),
        at in any::<Index>(),
        lost in 0..12usize,
        noise in "(?s).{0,3}|[ =:+0-9-]{0,4}",
    ) {
        let mut text = event.arguments().join(" ");
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + lost), &noise);
        match parse(&text) {
            Ok(Some(read)) => {
                let words = read.arguments();
                prop_assert_eq!(Event::parse(&words, &LOCAL).unwrap().unwrap().arguments(), words);
            }
            Ok(None) => prop_assert!(false, "ignored: {text}"),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
