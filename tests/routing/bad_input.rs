//! Clients that get no session. Each test also shows that others never notice.

use std::net::SocketAddr;

use tnsgate_loadgen::Proxy;

use crate::gate::{Io, logged, sales, start};
use crate::packets::{self, MODERN, description};
use crate::peers::{SALES, connect, database, reach, reached};
use crate::script::{End, Listener};

on_each_io! {
    a_malformed_request_is_refused,
    a_descriptor_over_64_kib_is_refused,
    a_ping_is_answered_and_other_commands_refused,
    a_stranger_is_closed,
    a_slow_client_is_closed_at_the_inbound_timeout,
    damaged_requests_do_no_harm,
}

fn unnoticed(io: Io, top: &str, misbehave: impl FnOnce(&Proxy, SocketAddr)) {
    let east = database("east");
    let proxy = start(io, &sales(top, &[&east.address()]));
    let mut bystander = connect(proxy.address(), SALES).unwrap();
    misbehave(&proxy, proxy.address());
    assert_eq!(bystander.database(), reached("east"));
    assert_eq!(reach(proxy.address(), SALES), reached("east"));
    assert_eq!(east.counts().connections, 2);
}

fn a_malformed_request_is_refused(io: Io) {
    let nested = format!("{SALES}{}{}", "(A=".repeat(31), ")".repeat(31));
    unnoticed(io, "", |_, gate| {
        for (request, error) in [
            (MODERN.inline(""), 1153),
            (MODERN.inline("(DESCRIPTION=(CONNECT_DATA=(SERVICE_NAME=sales)"), 1153),
            (MODERN.inline(description(&SALES.repeat(2))), 1153),
            (MODERN.inline(description(&nested)), 1153),
            ([MODERN.announcing(5, b""), packets::data(b"too long")].concat(), 1153),
            (packets::packet(packets::CONNECT, 0, b"short"), 1153),
            (MODERN.inline("(DESCRIPTION=(SERVICE_NAME=sales))"), 12504),
        ] {
            assert_eq!(End::calling(gate, &request).refusal(), error, "{}", request.escape_ascii());
        }
    });
}

fn a_descriptor_over_64_kib_is_refused(io: Io) {
    let padded = |len| description(&format!("{SALES}(TAG={})", "x".repeat(len)));
    unnoticed(io, "", |_, gate| {
        for len in [65_536, 70_000, 65_536 + 8182, 300_000] {
            let text = padded(len - padded(0).len());
            assert_eq!(End::calling(gate, MODERN.in_data(&text, 8182)).refusal(), 1153, "{len}");
            assert_eq!(End::calling(gate, text).refusal(), 1153, "bare, {len}");
        }
    });
}

fn a_ping_is_answered_and_other_commands_refused(io: Io) {
    unnoticed(io, "", |proxy, gate| {
        for (text, error) in [
            ("(CONNECT_DATA=(COMMAND=ping))".into(), 0),
            (description(&format!("{SALES}(command=PING)")), 0),
            ("(CONNECT_DATA=(COMMAND=version))".into(), 12508),
            (description(&format!("{SALES}(COMMAND=status)")), 12508),
            (description(&format!("{SALES}(COMMAND=)")), 12508),
        ] {
            assert_eq!(
                End::calling(gate, packets::CALLERS[1].inline(&text)).refusal(),
                error,
                "{text}"
            );
        }
        assert_eq!(logged(proxy, "result", "ping")["instance"], serde_json::Value::Null);
    });
}

fn a_stranger_is_closed(io: Io) {
    unnoticed(io, "", |proxy, gate| {
        for greeting in
            [&b"GET / HTTP/1.1\r\n\r\n"[..], b"SSH-2.0-x\r\n", &[0; 64], &packets::RESEND]
        {
            End::calling(gate, greeting).expect_no_answer();
        }
        assert_eq!(logged(proxy, "reason", "not Oracle Net")["result"], "dropped");
    });
}

fn a_slow_client_is_closed_at_the_inbound_timeout(io: Io) {
    unnoticed(io, "inbound_timeout = '1s'", |proxy, gate| {
        let request = MODERN.in_data(description(SALES), 20);
        for client in [0, 3, 74, request.len() - 1].map(|len| End::calling(gate, &request[..len])) {
            client.expect_no_answer();
        }
        assert_eq!(
            logged(proxy, "result", "dropped")["reason"],
            "no request within inbound_timeout"
        );
    });
}

fn damaged_requests_do_no_harm(io: Io) {
    let mut random = fastrand::Rng::with_seed(1521);
    unnoticed(io, "", |_, gate| {
        for _ in 0..500 {
            let mut request = MODERN.in_data(description("(SERVICE_NAME=unknown)"), 20);
            for _ in 0..3 {
                let at = random.usize(..request.len());
                request[at] = random.u8(..);
            }
            let client = End::calling(gate, request);
            client.finish();
            let answer = client.rest().unwrap_or_default();
            assert!(answer.is_empty() || answer[4] == packets::REFUSE);
        }
    });
}

#[test]
fn a_descriptors_address_is_never_dialled() {
    let (east, decoy) = (database("east"), Listener::new());
    let proxy = start("auto", &sales("", &[&east.address()]));
    let hop = packets::address("127.0.0.1", decoy.address.port());
    let text = format!("(DESCRIPTION=(SOURCE_ROUTE=yes){hop}{hop}(CONNECT_DATA={SALES}))");
    End::calling(proxy.address(), MODERN.inline(&text)).expect(tnsgate_tns::accept());
    assert_eq!(east.last_descriptor(), Some(text));
}
