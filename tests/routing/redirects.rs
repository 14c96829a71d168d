//! Following a back end's REDIRECT, within the rules of trust.

use serde_json::json;
use tnsgate_loadgen::netns::Topology;
use tnsgate_loadgen::{Answer, Database, DatabaseConfig};

use crate::gate::{DeadPort, Io, logged, noticed, sales, start};
use crate::packets::{
    MODERN, RESEND, accept, address, description, redirect_in_data, redirect_inline,
};
use crate::peers::{
    SALES, answering, answers, connect, database, database_at, instances, reach, reached, refused,
};
use crate::script::{End, Listener};
use crate::support::skip_unless_root;

on_each_io! {
    both_forms_are_followed_unseen,
    a_session_counts_where_it_landed,
    a_redirect_to_where_the_service_is_not_placed_is_refused,
    a_circle_ends_at_the_cap,
    the_proxy_never_dials_itself,
    redirect_allow_decides,
    another_host_may_not_redirect_to_loopback,
    a_failing_target_is_not_blamed_on_the_listener,
}

fn both_forms_are_followed_unseen(io: Io) {
    let [gsm, scan, node] = [(); 3].map(|()| Listener::new());
    let proxy = start(io, &sales("", &[&gsm.address]));
    let first = description(SALES);
    let second = description(&format!("{SALES}(TAG={})", "x".repeat(300)));
    let client = End::calling(proxy.address(), MODERN.urgent().inline(&first));

    let to_scan = redirect_inline(&address("localhost", scan.address.port()));
    gsm.accept().expect(MODERN.inline(&first)).send(to_scan).expect_no_answer();
    let to_node = format!("{}\0{second}", address("127.0.0.1", node.address.port()));
    scan.accept().expect(MODERN.redirected().inline(&first)).send(redirect_in_data(&to_node));
    let (server, request) = (node.accept(), MODERN.redirected().in_data(&second, 8182));
    server.expect(&request).send(RESEND).expect(&request).send(accept(319, true));

    client.expect(accept(319, false)).send("query");
    server.expect("query");
}

fn a_redirect_to_where_the_service_is_not_placed_is_refused(io: Io) {
    let standby = database("standby");
    let primary = answering(Answer::Redirect(standby.address()));
    let west = format!(
        "role = 'primary'\n[database.west]\nrole = 'physical_standby'\ninstances.w = '{}'",
        standby.address()
    );
    let proxy = start(io, &(sales("", &[&primary.address()]) + &west));
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    assert_eq!(answers(&proxy, "refused"), ["redirect to w, where the service is not placed"]);
}

fn a_session_counts_where_it_landed(io: Io) {
    let two = database("two");
    let one = answering(Answer::Redirect(two.address()));
    let proxy = start(io, &sales("", &[&one.address(), &two.address()]));
    let client = connect(proxy.address(), "(SERVICE_NAME=sales)(INSTANCE_NAME=i1)").unwrap();
    assert_eq!(client.peer_address(), Ok(proxy.address()));
    assert_eq!(instances(&proxy, "sessions"), json!([0, 1]));
    client.close().unwrap();
    assert_eq!(logged(&proxy, "instance", "i2")["server"], two.address().to_string());
}

fn a_circle_ends_at_the_cap(io: Io) {
    let circle = database("circle");
    circle.set_answer(Answer::Redirect(circle.address()));
    let proxy = start(io, &sales("", &[&circle.address()]));
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    assert_eq!(circle.counts().connections, 9);
    assert!(answers(&proxy, "refused")[0].ends_with("more than 8 redirects"));
}

fn the_proxy_never_dials_itself(io: Io) {
    let (scan, own) = (database("scan"), DeadPort::new());
    let text = sales("", &[&scan.address(), &own.address]);
    let proxy = start(io, &format!("{text}[[listener]]\naddress = '{}'", own.address));
    scan.set_answer(Answer::Redirect(proxy.address()));
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    let answers = answers(&proxy, "refused");
    assert_eq!(answers.iter().filter(|answer| answer.ends_with("own listener")).count(), 2);
    assert_eq!(proxy.status().unwrap()["connections"]["refused"], 1);
}

fn redirect_allow_decides(io: Io) {
    let [inside, outside] = [2, 3].map(|host| database_at(([127, 0, 0, host], 0).into(), "target"));
    let scan = answering(Answer::Redirect(inside.address()));
    let proxy = start(io, &sales("redirect_allow = ['127.0.0.2/32']", &[&scan.address()]));
    assert_eq!(reach(proxy.address(), SALES), reached("target"));
    scan.set_answer(Answer::Redirect(outside.address()));
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    assert_eq!(outside.counts().connections, 0);
    assert!(answers(&proxy, "refused")[0].ends_with("not in redirect_allow"));
}

fn another_host_may_not_redirect_to_loopback(io: Io) {
    if skip_unless_root() {
        return;
    }
    let hosts = Topology::new().unwrap();
    let far = |name| Database::start(hosts.server_address(0), DatabaseConfig::named(name)).unwrap();
    let [scan, node] = hosts.server.run(|| ["scan", "node"].map(far)).unwrap();
    let test = || {
        let private = database("private");
        let proxy = start(io, &sales("", &[&scan.address()]));
        for loopback in ["127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"] {
            let target = format!("{loopback}:{}", private.address().port());
            scan.set_answer(Answer::Redirect(target.parse().unwrap()));
            assert_eq!(reach(proxy.address(), SALES), refused(12516), "{loopback}");
        }
        assert_eq!(private.counts().connections, 0);
        assert!(answers(&proxy, "refused")[0].contains("another host may not"));
        scan.set_answer(Answer::Redirect(node.address()));
        assert_eq!(reach(proxy.address(), SALES), reached("node"));
    };
    hosts.proxy.run(test).unwrap();
}

fn a_failing_target_is_not_blamed_on_the_listener(io: Io) {
    let (dead, silent, other_dead) = (DeadPort::new(), answering(Answer::Stall), DeadPort::new());
    let scan = database("scan");
    let proxy =
        start(io, &sales("connect_timeout = '1s'", &[&scan.address(), &other_dead.address]));
    let fail_at = |target| {
        scan.set_answer(Answer::Redirect(target));
        assert_eq!(reach(proxy.address(), "(SID=i1)"), refused(12516));
    };
    fail_at(silent.address());
    assert_eq!(
        answers(&proxy, "refused"),
        [format!("redirect to {}: no answer in time", silent.address())]
    );
    fail_at(dead.address);
    // Notices keep their order, so one about the first would be there by now.
    assert_eq!(reach(proxy.address(), "(SID=i2)"), refused(12516));
    noticed(&proxy, &format!("{} is down", other_dead.address));
    assert_eq!(proxy.notices().matches("is down").count(), 1, "{}", proxy.notices());
}
