//! New connections that wait while their service has no instance.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::scope;
use std::time::{Duration, Instant};

use tnsgate_loadgen::{Answer, Failure};

use crate::gate::{ANY_PORT, logged};
use crate::packets::{MODERN, description};
use crate::simulated::{Simulated, primary, standby};
use crate::site::Site;
use crate::support::{PATIENCE, eventually};

#[test]
fn a_wait_ends_with_its_time_or_its_client_or_a_stop() {
    let east = Simulated::primary("east");
    east.report(standby(0));
    let site = Site::start(&format!(
        "{east}[service]
        sales = {{ role = 'primary' }}
        brief = {{ role = 'primary', failover_wait = '200ms' }}"
    ));
    let began = Instant::now();
    assert_eq!(site.reached("brief"), Err(Failure::Refused(12514)));
    assert!(began.elapsed() >= Duration::from_millis(200));

    let mut leaver = TcpStream::connect(site.proxy.address()).unwrap();
    leaver.write_all(&MODERN.inline(description("(SERVICE_NAME=sales)"))).unwrap();
    site.await_held(1);
    leaver.shutdown(Shutdown::Both).unwrap();
    site.await_held(0);
    assert_eq!(logged(&site.proxy, "service", "sales")["result"], "dropped");

    scope(|scope| {
        let waiting = scope.spawn(|| site.reached("sales"));
        site.await_held(1);
        site.run("stop service sales");
        assert_eq!(waiting.join().unwrap(), Err(Failure::Refused(12514)));
    });
    assert_eq!(east.database.counts().logons, 0);
}

#[test]
fn a_plain_tcp_client_waits_with_what_it_has_sent() {
    let (east, hub) = (Simulated::primary("east"), TcpListener::bind(ANY_PORT).unwrap());
    east.report(standby(0));
    let port = hub.local_addr().unwrap().port();
    let site = Site::start(&format!(
        "{east}[service.hub]
        role = 'primary'
        port = {port}
        [[listener]]
        address = '127.0.0.1:0'
        protocol = 'tcp'
        service = 'hub'"
    ));
    let mut client = TcpStream::connect(site.proxy.listeners()[1]).unwrap();
    client.write_all(b"trail").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    site.await_held(1);

    east.report(primary());
    hub.set_nonblocking(true).unwrap();
    let mut received = String::new();
    // Checks of the port connect too, and send nothing.
    eventually("the bytes arrive", || {
        if let Ok((mut server, _)) = hub.accept() {
            server.set_read_timeout(Some(PATIENCE)).unwrap();
            let _ = server.read_to_string(&mut received);
        }
        !received.is_empty()
    });
    assert_eq!(received, "trail");
}

#[test]
fn a_dial_to_a_silent_old_primary_is_given_up_when_the_table_changes() {
    let (east, west) = (Simulated::primary("east"), Simulated::standby("west"));
    let site = Site::start(&format!("{east}{west}[service.sales]\nrole = 'primary'"));
    east.database.set_answer(Answer::Stall);
    eventually("a ping is stuck", || {
        let counts = east.database.counts();
        counts.open == 1 && counts.connections > counts.pings
    });
    scope(|scope| {
        // The dial's timeout is longer than the client's.
        let stuck = scope.spawn(|| site.reached("sales"));
        eventually("a ping and the dial are stuck", || east.database.counts().open == 2);
        east.report("no answer".into());
        site.await_notice("the probe of east/east fails");
        west.report(primary());
        assert_eq!(stuck.join().unwrap().unwrap(), "west");
    });
    assert_eq!(logged(&site.proxy, "database", "west")["attempts"][0]["database"], "east");
}

#[test]
fn an_instance_that_refused_is_asked_once_more_at_the_end_of_the_wait() {
    let east = Simulated::primary("east");
    let site = Site::start(&format!("{east}[service.sales]\nfailover_wait = '900ms'"));
    east.database.set_answer(Answer::Refuse(12528));
    assert_eq!(site.reached("sales"), Err(Failure::Refused(12528)));
    let line = logged(&site.proxy, "result", "refused");
    // With no time left after the first answer there is no wait to end.
    let expected = if line["held_ms"].is_null() { 1 } else { 2 };
    assert_eq!(line["attempts"].as_array().unwrap().len(), expected);
}
