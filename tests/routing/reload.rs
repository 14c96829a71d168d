//! SIGHUP.

use std::net::TcpStream;

use serde_json::json;
use tnsgate_loadgen::{Proxy, Target, Workload};

use crate::gate::{DeadPort, Io, file, noticed, sales, start};
use crate::peers::{SALES, connect, database, instances, reach, reached, refused};
use crate::support::{PATIENCE, eventually};

on_each_io! {
    new_clients_follow_the_new_file_and_sessions_go_on,
    a_bad_file_leaves_the_old_one_in_force,
    listeners_come_and_go,
    a_listener_that_cannot_be_had_changes_nothing,
    a_storm_never_notices_reloads,
    settings_that_need_a_restart_are_named,
}

fn reload(proxy: &Proxy, io: Io, text: &str) {
    let version = || proxy.status().unwrap()["table_version"].as_u64();
    let old = version();
    proxy.reload(&file(io, text)).unwrap();
    eventually("the table is replaced", || version() > old);
}

fn listener(address: impl std::fmt::Display) -> String {
    format!("[[listener]]\naddress = '{address}'\n")
}

fn new_clients_follow_the_new_file_and_sessions_go_on(io: Io) {
    let (old, new) = (database("old"), database("new"));
    let proxy = start(io, &(sales("", &[&old.address()]) + "[service.gone]"));
    let mut session = connect(proxy.address(), "(SERVICE_NAME=gone)").unwrap();
    reload(&proxy, io, &sales("", &[&old.address(), &new.address()]));
    assert_eq!(instances(&proxy, "sessions"), json!([1, 0]));
    assert_eq!(reach(proxy.address(), SALES), reached("new"));
    assert_eq!(reach(proxy.address(), "(SERVICE_NAME=gone)"), refused(12514));
    assert_eq!(session.database(), reached("old"));
}

fn a_bad_file_leaves_the_old_one_in_force(io: Io) {
    let (old, new) = (database("old"), database("new"));
    let proxy = start(io, &sales("", &[&old.address()]));
    let text = sales("", &[&new.address()]);
    proxy.reload(&file(io, &format!("{text}rol = 'primary'"))).unwrap();
    noticed(&proxy, "unknown key `rol`; did you mean `role`?");
    let status = proxy.status().unwrap();
    assert!(
        status["table_version"] == 1 && status["reload_error"].to_string().contains("`rol`"),
        "{status}"
    );
    assert_eq!(reach(proxy.address(), SALES), reached("old"));
    reload(&proxy, io, &text);
    assert_eq!(reach(proxy.address(), SALES), reached("new"));
}

fn listeners_come_and_go(io: Io) {
    let (east, port) = (database("east"), DeadPort::new());
    let text = sales("", &[&east.address()]);
    let proxy = start(io, &text);
    reload(&proxy, io, &(text.clone() + &listener(port.address)));
    let mut session = connect(port.address, SALES).unwrap();
    assert_eq!(reach(port.address, ""), refused(12504));

    reload(&proxy, io, &format!("{text}{}service = 'sales'", listener(port.address)));
    assert_eq!(reach(port.address, ""), reached("east"));

    reload(&proxy, io, &text);
    eventually("the port is closed", || TcpStream::connect(port.address).is_err());
    assert_eq!(session.database(), reached("east"));
    assert_eq!(reach(proxy.address(), SALES), reached("east"));
}

fn a_listener_that_cannot_be_had_changes_nothing(io: Io) {
    let (old, new, free) = (database("old"), database("new"), DeadPort::new());
    let proxy = start(io, &sales("", &[&old.address()]));
    // The same port as its own, where SO_REUSEPORT would let it join the other proxy.
    let taken = listener(format!("127.0.0.2:{}", proxy.address().port()));
    let text = sales("", &[&new.address()]);
    let _other = start(io, &(text.clone() + &taken));
    proxy.reload(&file(io, &(text + &listener(free.address) + &taken))).unwrap();
    noticed(&proxy, "the address is in use");
    assert_eq!(reach(proxy.address(), SALES), reached("old"));
    eventually("the first new port is given back", || TcpStream::connect(free.address).is_err());
}

fn a_storm_never_notices_reloads(io: Io) {
    let east = database("east");
    let text = sales("", &[&east.address()]);
    let proxy = start(io, &text);
    let storm = Workload::storm(Target::service(proxy.address(), "sales"), 2000);
    let storm = std::thread::spawn(move || Workload { timeout: PATIENCE, ..storm }.run());
    while !storm.is_finished() {
        reload(&proxy, io, &text);
    }
    assert_eq!(storm.join().unwrap().unwrap().databases["east"], 2000);
}

fn settings_that_need_a_restart_are_named(io: Io) {
    let dead = DeadPort::new();
    let text = sales("", &[&dead.address]);
    let proxy = start(io, &text);
    proxy.reload(&file(io, &text).replace("workers = 2", "workers = 3")).unwrap();
    noticed(&proxy, "until a restart");
    assert_eq!(proxy.status().unwrap()["workers"], 2);
}
