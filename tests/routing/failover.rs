//! Instances that are dead, silent or refusing.

use serde_json::json;
use tnsgate_loadgen::{Answer, Database, DatabaseConfig, Proxy, Target, Workload};

use crate::gate::{ANY_PORT, DeadPort, Io, noticed, sales, start};
use crate::packets::{MODERN, accept, description};
use crate::peers::{
    SALES, answering, answers, connect, database, database_at, instances, reach, reached, refused,
};
use crate::script::{End, Listener};

on_each_io! {
    a_dead_instance_is_passed_over_until_it_recovers,
    a_silent_instance_is_passed_over_until_it_recovers,
    a_refusing_instance_stays_in_use,
    an_instance_that_lacks_a_service_is_passed_over_for_that_one,
    half_an_answer_never_reaches_the_client,
    with_no_instance_left_the_client_is_refused_and_each_answer_logged,
    the_last_instance_is_tried_even_when_thought_dead,
    the_primary_stands_in_only_while_no_standby_answers,
    a_storm_never_notices_a_dead_instance,
}

/// Holds sessions on `i2`, so that `i1` is the first choice whenever it is usable.
fn with_busy_second(proxy: &Proxy, test: impl FnOnce()) {
    let _sessions = [(); 8].map(|()| connect(proxy.address(), "(SID=i2)").unwrap());
    test();
}

fn five_reach(proxy: &Proxy, name: &str) {
    for _ in 0..5 {
        assert_eq!(reach(proxy.address(), SALES), reached(name));
    }
}

fn a_dead_instance_is_passed_over_until_it_recovers(io: Io) {
    let (dead, two) = (DeadPort::new(), database("two"));
    let proxy = start(io, &sales("ramp = 0", &[&dead.address, &two.address()]));
    with_busy_second(&proxy, || {
        five_reach(&proxy, "two");
        assert!(answers(&proxy, "closed")[0].contains("Connection refused"));
        assert_eq!(instances(&proxy, "up"), json!([false, true]));

        let _one = database_at(dead.address, "one");
        noticed(&proxy, &format!("{} is up", dead.address));
        five_reach(&proxy, "one");
    });
}

fn a_silent_instance_is_passed_over_until_it_recovers(io: Io) {
    let (one, two) = (database("one"), database("two"));
    one.set_answer(Answer::Stall);
    let proxy =
        start(io, &sales("instance_timeout = '1s'\nramp = 0", &[&one.address(), &two.address()]));
    with_busy_second(&proxy, || {
        five_reach(&proxy, "two");
        one.set_answer(Answer::Accept);
        noticed(&proxy, &format!("{} is up", one.address()));
        five_reach(&proxy, "one");
        let log = proxy.log().unwrap();
        let delayed = Vec::from_iter(log.iter().filter_map(|line| line.get("attempts")));
        assert!(
            matches!(delayed[..], [only] if only[0]["answer"] == "no answer in time"),
            "{delayed:?}"
        );
    });
}

fn a_refusing_instance_stays_in_use(io: Io) {
    let (one, two) = (database("one"), database("two"));
    one.set_answer(Answer::Refuse(12528));
    let proxy = start(io, &sales("", &[&one.address(), &two.address()]));
    with_busy_second(&proxy, || {
        five_reach(&proxy, "two");
        assert_eq!(answers(&proxy, "closed"), ["ORA-12528"]);
        one.set_answer(Answer::Accept);
        five_reach(&proxy, "one");
    });
}

fn an_instance_that_lacks_a_service_is_passed_over_for_that_one(io: Io) {
    let only_hr = DatabaseConfig { services: vec!["hr".into()], ..DatabaseConfig::named("one") };
    let (one, two) = (Database::start(ANY_PORT, only_hr).unwrap(), database("two"));
    let proxy = start(io, &(sales("", &[&one.address(), &two.address()]) + "[service.hr]"));
    with_busy_second(&proxy, || {
        five_reach(&proxy, "two");
        assert!((1..5).contains(&one.counts().connections));
        assert_eq!(reach(proxy.address(), "(SERVICE_NAME=hr)"), reached("one"));
    });
}

fn half_an_answer_never_reaches_the_client(io: Io) {
    for broken in [&accept(319, false)[..30], b"HTTP/1.1 400 Bad Request", b""] {
        let (one, two) = (Listener::new(), database("two"));
        let proxy = start(io, &sales("", &[&one.address, &two.address()]));
        with_busy_second(&proxy, || {
            let request = MODERN.inline(description(SALES));
            let client = End::calling(proxy.address(), &request);
            one.accept().expect(&request).send(broken);
            client.expect(tnsgate_tns::accept());
        });
    }
}

fn with_no_instance_left_the_client_is_refused_and_each_answer_logged(io: Io) {
    let (dead, silent, full) =
        (DeadPort::new(), answering(Answer::Stall), answering(Answer::Refuse(12520)));
    let limits = "instance_timeout = '1s'\nconnect_timeout = '2s'";
    let proxy = start(io, &sales(limits, &[&dead.address, &silent.address(), &full.address()]));
    assert_eq!(reach(proxy.address(), SALES), refused(12520));
    let mut answers = answers(&proxy, "refused");
    answers.sort();
    assert_eq!(answers, ["Connection refused (os error 111)", "ORA-12520", "no answer in time"]);
    drop(full);
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
}

fn the_last_instance_is_tried_even_when_thought_dead(io: Io) {
    let dead = DeadPort::new();
    let proxy = start(io, &sales("", &[&dead.address]));
    assert_eq!(reach(proxy.address(), SALES), refused(12516));
    let _back = database_at(dead.address, "back");
    assert_eq!(reach(proxy.address(), SALES), reached("back"));
}

fn the_primary_stands_in_only_while_no_standby_answers(io: Io) {
    let (primary, port) = (database("primary"), DeadPort::new());
    let standby = format!(
        "role = 'physical_standby'\nfailover_primary = true\n\
         [database.west]\nrole = 'physical_standby'\ninstances.w = '{}'",
        port.address
    );
    let proxy = start(io, &(sales("", &[&primary.address()]) + &standby));
    five_reach(&proxy, "primary");
    let _standby = database_at(port.address, "standby");
    noticed(&proxy, "is up");
    five_reach(&proxy, "standby");
}

fn a_storm_never_notices_a_dead_instance(io: Io) {
    let (dead, two) = (DeadPort::new(), database("two"));
    let proxy = start(io, &sales("", &[&dead.address, &two.address()]));
    let storm = Workload::storm(Target::service(proxy.address(), "sales"), 500);
    assert_eq!(Workload { verify: true, ..storm }.run().unwrap().databases["two"], 500);
}
