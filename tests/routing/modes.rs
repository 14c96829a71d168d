//! Redirect mode, and plain TCP listeners.

use std::io::ErrorKind;

use serde_json::json;

use crate::gate::{DeadPort, Io, LISTENER, logged, sales, start};
use crate::packets::{MODERN, address, description, redirect_in_data};
use crate::peers::{SALES, connect, database, database_at, instances, reach, reached, refused};
use crate::script::{End, Listener};
use crate::support::eventually;

on_each_io! {
    a_redirect_has_the_form_that_a_gsm_sends,
    redirects_take_turns_among_instances_that_answer_pings,
    plain_tcp_is_not_parsed_and_the_server_may_speak_first,
    plain_tcp_fails_over_and_then_resets,
}

const REDIRECT: &str = "mode = 'redirect'";

fn plain(text: String) -> String {
    format!("{text}\n{LISTENER}\nprotocol = 'tcp'\nservice = 'sales'")
}

fn a_redirect_has_the_form_that_a_gsm_sends(io: Io) {
    let east = database("east");
    let named = format!("localhost:{}", east.address().port());
    let proxy = start(io, &(sales("", &[&named]) + REDIRECT));
    let asked = description(SALES);
    let answer = End::calling(proxy.address(), MODERN.in_data(&asked, 20)).rest().unwrap();
    let target = address("localhost", east.address().port());
    assert_eq!(answer, redirect_in_data(&format!("{target}\0{asked}")));
    assert_eq!(logged(&proxy, "result", "redirected")["redirected_to"], named);
    assert_eq!(east.counts().logons, 0);
}

fn redirects_take_turns_among_instances_that_answer_pings(io: Io) {
    let ports = [(); 2].map(|()| DeadPort::new());
    let (one, two) = (database_at(ports[0].address, "one"), database_at(ports[1].address, "two"));
    let proxy = start(io, &(sales("", &[&one.address(), &two.address()]) + REDIRECT));
    let four =
        || [(); 4].map(|()| connect(proxy.address(), SALES).unwrap().peer_address().unwrap());
    let becomes = |up: [bool; 2]| eventually("pings tell", || instances(&proxy, "up") == json!(up));
    assert_eq!(four(), [0, 1, 0, 1].map(|index| ports[index].address));

    drop(one);
    becomes([false, true]);
    assert_eq!(four(), [two.address(); 4]);
    drop(two);
    becomes([false, false]);
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    let _one = database_at(ports[0].address, "one");
    becomes([true, false]);
    assert_eq!(reach(proxy.address(), SALES), reached("one"));
}

fn plain_tcp_is_not_parsed_and_the_server_may_speak_first(io: Io) {
    let (hub, oracle) = (Listener::new(), DeadPort::new());
    let port = format!("port = {}", hub.address.port());
    let proxy = start(io, &plain(sales("", &[&oracle.address]) + &port));
    let client = End::calling(proxy.listeners()[1], "");
    let server = hub.accept();
    server.send("hello");
    let lookalike = MODERN.urgent().inline("(CONNECT_DATA=(COMMAND=ping))");
    client.expect("hello").send(&lookalike).finish();
    assert_eq!(server.rest().unwrap(), lookalike);
    server.finish();
    assert_eq!(logged(&proxy, "result", "closed")["service"], "sales");
}

fn plain_tcp_fails_over_and_then_resets(io: Io) {
    let ([one, two], hub) = ([(); 2].map(|()| DeadPort::new()), Listener::new());
    let proxy = start(io, &plain(sales("", &[&one.address, &hub.address])));
    for _ in 0..3 {
        let _client = End::calling(proxy.listeners()[1], "once");
        hub.accept().expect("once");
    }
    let proxy = start(io, &plain(sales("", &[&one.address, &two.address])));
    // The reset may come before `connect` returns.
    let outcome =
        std::net::TcpStream::connect(proxy.listeners()[1]).and_then(std::io::read_to_string);
    assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
}
