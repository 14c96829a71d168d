//! IPv6 and host names.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use tnsgate_loadgen::netns::Namespace;

use crate::gate::{Io, file, logged, sales, start};
use crate::peers::{SALES, database, database_at, reach, reached, refused};
use crate::site::Site;
use crate::support::{TNSGATE, eventually, skip_unless, skip_unless_root};

on_each_io! {
    ipv6_works_on_either_leg,
    the_ipv6_wildcard_takes_ipv4_clients_too,
    host_names_work_on_either_leg,
    a_name_is_followed_as_it_appears_and_moves,
}

fn ipv6_works_on_either_leg(io: Io) {
    if skip_unless(TcpListener::bind("[::1]:0").is_ok(), "IPv6 on loopback") {
        return;
    }
    let (v4, v6) = (database("v4"), database_at((Ipv6Addr::LOCALHOST, 0).into(), "v6"));
    let text = sales("", &[&v4.address(), &v6.address()]);
    let proxy = start(io, &format!("{text}[[listener]]\naddress = '[::1]:0'"));
    assert!(proxy.listeners()[1].is_ipv6());
    for listener in proxy.listeners() {
        assert_eq!(reach(*listener, "(SID=i1)"), reached("v4"));
        assert_eq!(reach(*listener, "(SID=i2)"), reached("v6"));
    }
}

fn the_ipv6_wildcard_takes_ipv4_clients_too(io: Io) {
    if skip_unless_root() {
        return;
    }
    let namespace = Namespace::new("wildcard").unwrap();
    namespace.sysctl("net.ipv6.bindv6only", "1").unwrap();
    let test = || {
        let east = database("east");
        let proxy =
            start(io, &(sales("", &[&east.address()]) + "[[listener]]\naddress = '[::]:0'"));
        let by_ipv4 = SocketAddr::from((Ipv4Addr::LOCALHOST, proxy.listeners()[1].port()));
        assert_eq!(reach(by_ipv4, SALES), reached("east"));
        assert_eq!(logged(&proxy, "result", "closed")["listener"], by_ipv4.to_string());
    };
    namespace.run(test).unwrap();
}

fn host_names_work_on_either_leg(io: Io) {
    let east = database("east");
    let text = sales("", &[&format!("LocalHost:{}", east.address().port())]);
    let proxy = start(io, &format!("{text}[[listener]]\naddress = 'localhost:0'"));
    assert_eq!(reach(proxy.listeners()[1], SALES), reached("east"));
}

/// In namespaces, where the proxy has a hosts file of its own and no name server to ask.
fn a_name_is_followed_as_it_appears_and_moves(io: Io) {
    if skip_unless_root() {
        return;
    }
    let test = || {
        let old = database("old");
        let port = old.address().port();
        let _new = database_at(([127, 0, 0, 2], port).into(), "new");
        let site = Site::new(&file(io, &sales("", &[&format!("db.test:{port}")])));
        let hosts = site.path("hosts");
        fs::write(&hosts, "").unwrap();
        let mut isolated = std::process::Command::new("unshare");
        let script = r#"mount --bind "$0" /etc/hosts && exec "$@""#;
        isolated.args(["--mount", "--propagation=private", "sh", "-c", script]);
        isolated.arg(&hosts).arg(TNSGATE);
        let (_proxy, status) = site.start(site.with_arguments(isolated, "run"));
        let reach = || reach(status.listeners[0], SALES);

        assert_eq!(reach(), refused(12516));
        fs::write(&hosts, "127.0.0.3 db.test\n127.0.0.1 db.test\n").unwrap();
        eventually("the address that answers is found", || reach() == reached("old"));
        fs::write(&hosts, "127.0.0.2 db.test\n").unwrap();
        drop(old);
        eventually("the new address is found", || reach() == reached("new"));
    };
    Namespace::new("names").unwrap().run(test).unwrap();
}
