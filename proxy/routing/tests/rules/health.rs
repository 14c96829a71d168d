//! When a listener is probed, and which of its addresses comes first.

use std::net::SocketAddr;
use std::time::Duration;

use crate::{NOW, instance, table};

const FILE: &str = "
[database]
relayed = { instances = { a = 'a:1' } }
redirected = { instances = { b = 'b:1' } }
[service]
s = { preferred = 'relayed' }
t = { preferred = 'redirected', mode = 'redirect' }
";

#[test]
fn only_the_dead_and_the_targets_of_redirects_are_probed() {
    let table = table(FILE);
    let [a, b] = ["a", "b"].map(|name| &instance(&table, name).endpoint);
    assert!(!table.needs_probe(a) && table.needs_probe(b));
    assert_eq!([a.failed(NOW), a.failed(NOW)], [true, false]);
    assert!(table.needs_probe(a));
}

#[test]
fn one_that_passes_probes_but_fails_clients_waits_longer_each_time() {
    let table = table(FILE);
    let endpoint = &instance(&table, "a").endpoint;
    let seconds_out = || {
        endpoint.failed(NOW);
        let due = (0..100).find(|wait| endpoint.claim_probe(NOW + Duration::from_secs(*wait)));
        endpoint.probed(true, NOW);
        due.unwrap()
    };
    assert_eq!([(); 7].map(|()| seconds_out()), [1, 2, 4, 8, 16, 32, 32]);
    endpoint.served(NOW);
    assert_eq!(seconds_out(), 1);
}

#[test]
fn an_address_that_failed_stays_last_through_a_refresh() {
    let table = table(FILE);
    let endpoint = &instance(&table, "a").endpoint;
    let [one, two] = [1, 2].map(|host| SocketAddr::from(([192, 0, 2, host], 1)));
    endpoint.set_resolved(vec![one, two]);
    endpoint.demote(one);
    endpoint.set_resolved(vec![one, two]);
    assert_eq!(*endpoint.resolved(), [two, one]);
}
