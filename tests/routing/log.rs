//! One line of JSON for each connection.

use serde_json::json;

use crate::gate::{DeadPort, Io, logged, sales, start};
use crate::packets::{MODERN, accept, description};
use crate::peers::{SALES, connect, database, reach, refused};
use crate::script::{End, Listener};

on_each_io! {
    a_session_has_both_legs_and_its_names,
    a_refusal_names_each_instance_tried,
    a_clients_text_cannot_forge_or_flood_the_log,
    stopping_logs_and_resets_open_sessions,
}

fn a_session_has_both_legs_and_its_names(io: Io) {
    let listener = Listener::new();
    let proxy = start(io, &sales("", &[&listener.address]));
    let request = MODERN.inline(description(
        "(SERVICE_NAME=SALES)(CID=(PROGRAM=app)(HOST=laptop)(USER=ann))(CONNECTION_ID=QQ==)",
    ));
    let client = End::calling(proxy.address(), &request);
    let server = listener.accept();
    server.expect(request).send(accept(319, false));
    client.expect(accept(319, false)).send("abc");
    server.expect("abc").send("defgh");
    let ((client_address, gate), (server_address, source)) =
        (client.addresses(), server.addresses());
    client.expect("defgh").finish();
    server.finish();

    let line = logged(&proxy, "connection_id", "QQ==");
    let expected = json!({
        "result": "closed", "service": "sales", "database": "east", "instance": "i1",
        "client": client_address, "listener": gate, "source": source, "server": server_address,
        "program": "app", "host": "laptop", "user": "ann",
        "bytes_from_client": 3, "bytes_from_server": 5, "bytes_by_sockmap": 0,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&line[key], value, "{key} in {line}");
    }
    assert!(humantime::parse_rfc3339(line["time"].as_str().unwrap()).is_ok());
    assert_eq!(proxy.log().unwrap().len(), 1);
}

fn a_refusal_names_each_instance_tried(io: Io) {
    let dead = DeadPort::new();
    let proxy = start(io, &sales("", &[&dead.address]));
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    let attempt = json!({
        "database": "east", "instance": "i1", "address": dead.address,
        "answer": "Connection refused (os error 111)",
    });
    assert_eq!(logged(&proxy, "ora", 12516)["attempts"], json!([attempt]));
}

fn a_clients_text_cannot_forge_or_flood_the_log(io: Io) {
    let dead = DeadPort::new();
    let proxy = start(io, &sales("", &[&dead.address]));
    let forgery = "x\"}\n{\"result\":\"closed\"}\r\x1b[2J\\u";
    let cid = format!("(CID=(PROGRAM={forgery})(HOST={})(USER=", "h".repeat(50_000));
    let text = [b"(CONNECT_DATA=(SERVICE_NAME=a\nb)", cid.as_bytes(), b"\xff\xc3)))"].concat();
    assert_eq!(End::calling(proxy.address(), MODERN.in_data(text, 8182)).refusal(), 12514);

    let line = logged(&proxy, "service", "a\nb");
    assert_eq!(
        [&line["program"], &line["host"], &line["user"]],
        [forgery, &"h".repeat(256), "\u{fffd}\u{fffd}"]
    );
    let written = std::fs::read_to_string(proxy.log_path()).unwrap();
    assert!(!written.trim_end().contains(char::is_control), "{written:?}");
}

fn stopping_logs_and_resets_open_sessions(io: Io) {
    let east = database("east");
    let mut proxy = start(io, &sales("", &[&east.address()]));
    let mut client = connect(proxy.address(), SALES).unwrap().into_stream().unwrap();
    assert!(proxy.stop().unwrap().success());
    let ending = std::io::Read::read(&mut client, &mut [0]).map_err(|error| error.kind());
    assert_eq!(ending, Err(std::io::ErrorKind::ConnectionReset));
    assert_eq!(logged(&proxy, "result", "reset")["reason"], "the proxy stopped");
}
