//! Tables written straight to the proxy's feed socket.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use tnsgate_control::feed::{Ack, MAX_MESSAGE, socket_path};

use crate::gate::noticed;
use crate::simulated::Simulated;
use crate::site::{Site, assert_says};
use crate::support::PATIENCE;

/// The proxy's answers to all that is sent, after its greeting.
fn send(site: &Site, text: &str) -> Vec<Ack> {
    let mut socket = UnixStream::connect(socket_path(&site.proxy.state_dir())).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    // The proxy may hang up before the end.
    let _ = socket.write_all(text.as_bytes()).and_then(|()| socket.shutdown(Shutdown::Write));
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    lines.skip(1).map(|line| serde_json::from_str(&line).unwrap()).collect()
}

/// Both databases are primaries, and `members` are the service's: 0 for east and 1 for west.
fn table(version: u64, members: &[u32]) -> Value {
    let database = |name| json!({"name": name, "role": "primary", "instances": [[name, "up"]]});
    json!({"table": {
        "format": 1,
        "version": version,
        "databases": [database("east"), database("west")],
        "groups": [{"members": members, "fallbacks": []}],
        "services": [{"name": "sales", "group": 0, "state": "started"}],
        "cuts": [],
    }})
}

#[test]
fn a_bad_table_is_rejected_with_the_reason_and_the_last_good_one_stays() {
    let (east, west) = (Simulated::primary("east"), Simulated::standby("west"));
    let mut site = Site::without_agent(&format!("{east}{west}[service.sales]\nrole = 'primary'"));
    let line = |table: Value| format!("{table}\n");
    assert_eq!(send(&site, &line(table(5, &[1]))), [Ack { version: 5, rejected: None }]);

    let next = line(table(6, &[0]));
    for (text, reason) in [
        (next[..next.len() / 2].to_owned(), "truncated"),
        (format!("{}\n", &next[..next.len() / 2]), "parsing"),
        ("not a table\n".into(), "expected"),
        (next.replace("\"up\"", "\"sideways\""), "sideways"),
        (next.replace("\"format\":1", "\"format\":2"), "format 2"),
        (line(table(6, &[2])), "does not have"),
        (line(table(5, &[0])), "is not above"),
        (line(table(4, &[0])), "is not above"),
        (line(table(6, &[0, 1])), "two writers for sales"),
        // What lies past the limit must not pass for a message of its own.
        ("x".repeat(MAX_MESSAGE as usize) + &next, "bytes"),
    ] {
        let acks = send(&site, &text);
        let [Ack { version: 5, rejected: Some(why) }] = &acks[..] else {
            panic!("{reason}: {acks:?}")
        };
        assert_says(why, reason);
        assert_says(site.proxy.status().unwrap()["table_error"].as_str().unwrap(), why);
        noticed(&site.proxy, why);
        assert_eq!(site.reached("sales").unwrap(), "west", "{reason}");
    }
    site.proxy.restart().unwrap();
    assert_eq!(site.reached("sales").unwrap(), "west");

    // A rejection does not end the conversation, and an agent goes on from any version.
    let acks = send(&site, &(line(table(1, &[0])) + &line(table(900, &[1]))));
    assert_eq!(acks[1], Ack { version: 900, rejected: None });
    assert_eq!(site.proxy.status().unwrap()["table_error"], Value::Null);
    site.start_agent();
    assert_eq!(site.reached("sales").unwrap(), "east");
}
