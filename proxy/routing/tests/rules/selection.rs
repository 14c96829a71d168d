//! From a request to an instance.

use std::time::Duration;

use proptest::prelude::*;
use tnsgate_routing::{Lease, NoRoute, Selection, Table};
use tnsgate_tns::Request;

use crate::{NOW, instance, offers, seeded, select, table};

const FILE: &str = "
[database]
east = { pool = 'p', instances = { a = '192.0.2.1:1', b = '192.0.2.2:1', c = '192.0.2.3:1' } }
west = { pool = 'p', role = 'physical_standby', instances = { a = 'w:1', w = 'w:2', twin = 'w:3' } }
hr = { pool = 'q', instances = { twin = 'h:1' } }
[service]
sales = { pool = 'p', role = 'primary' }
other = { pool = 'p', role = 'primary' }
sent_away = { pool = 'p', role = 'primary', mode = 'redirect' }
renamed = { pool = 'p', network_name = { WEST = 'sales_west' } }
'hr.example.com' = { pool = 'q' }
";
const SALES: &str = "(CONNECT_DATA=(SERVICE_NAME=sales))";

fn first(table: &Table, descriptor: &str, now: Duration) -> String {
    select(table, descriptor).unwrap().next(now).unwrap().instance.name.clone()
}

/// Sessions that make the order a, b, c.
fn load(table: &Table) -> [Lease; 3] {
    ["b", "c", "c"].map(|name| Lease::new(&instance(table, name).instance))
}

#[test]
fn a_service_has_a_short_and_a_qualified_name_in_any_case() {
    let table = table(FILE);
    let count = |name: &str| offers(&table, &format!("(SERVICE_NAME={name})")).map(|all| all.len());
    assert_eq!(["SALES", "Sales.P.OraDbCloud", "HR.example.com"].map(count), [Ok(3), Ok(3), Ok(1)]);
    for name in [
        "sale",
        "sales.p",
        "sales.q.oradbcloud",
        "hr",
        "hr.example.com.q.oradbcloud",
        &"s".repeat(251),
    ] {
        assert_eq!(count(name), Err(NoRoute::UnknownService), "{name}");
    }
}

#[test]
fn a_sid_names_one_instance_and_the_primary_among_replicas() {
    let table = table(FILE);
    assert_eq!(offers(&table, "(SID=W)").unwrap(), ["west/w"]);
    assert_eq!(offers(&table, "(SID=a)").unwrap(), ["east/a"]);
    assert_eq!(offers(&table, "(SID=twin)"), Err(NoRoute::AmbiguousSid));
    assert_eq!(offers(&table, "(SID=sales)"), Err(NoRoute::UnknownSid));
    assert_eq!(offers(&table, "(SID=w)(SERVICE_NAME=hr.example.com)").unwrap(), ["hr/twin"]);
}

#[test]
fn an_instance_name_narrows_a_service_and_never_widens_it() {
    let table = table(FILE);
    assert_eq!(offers(&table, "(SERVICE_NAME=sales)(INSTANCE_NAME=B)").unwrap(), ["east/b"]);
    let outside = offers(&table, "(SERVICE_NAME=sales)(INSTANCE_NAME=w)");
    assert_eq!(outside, Err(NoRoute::UnknownInstance));
}

#[test]
fn the_default_service_is_for_clients_that_name_nothing() {
    let table = table(FILE);
    let service = |descriptor: &str, default| {
        let request = Request::parse(descriptor.as_bytes()).unwrap();
        table
            .select(&request, default)
            .map(|selection| selection.service().map(|service| service.name.clone()))
    };
    assert_eq!(service("(CONNECT_DATA=)", None), Err(NoRoute::Unnamed));
    assert_eq!(service("(CONNECT_DATA=)", Some("OTHER")), Ok(Some("other".into())));
    assert_eq!(service(SALES, Some("other")), Ok(Some("sales".into())));
    assert_eq!(service("(CONNECT_DATA=(SID=x))", Some("other")), Err(NoRoute::UnknownSid));
}

#[test]
fn ties_take_turns_and_redirects_ignore_relayed_sessions() {
    let table = table(FILE);
    assert_eq!([(); 4].map(|()| first(&table, SALES, NOW)), ["a", "b", "c", "a"]);
    let _sessions = load(&table);
    let away = "(CONNECT_DATA=(SERVICE_NAME=sent_away))";
    assert_eq!([(); 3].map(|()| first(&table, away, NOW)), ["a", "b", "c"]);
}

#[test]
fn those_that_lack_the_service_and_then_the_dead_come_last() {
    let table = table(FILE);
    let _sessions = load(&table);
    instance(&table, "a").endpoint.failed(NOW);
    select(&table, SALES).unwrap().exclude(instance(&table, "b"), NOW);
    assert_eq!(offers(&table, "(SERVICE_NAME=sales)").unwrap(), ["east/c", "east/b", "east/a"]);
    assert_eq!(first(&table, "(CONNECT_DATA=(SERVICE_NAME=other))", NOW), "b");
    assert_eq!(first(&table, SALES, NOW + Duration::from_secs(5)), "b");
}

#[test]
fn only_an_untried_live_instance_is_an_alternative() {
    let table = table(FILE);
    instance(&table, "c").endpoint.failed(NOW);
    let mut selection = select(&table, SALES).unwrap();
    let remains = [(); 2].map(|()| selection.next(NOW).is_some() && selection.has_alternative());
    assert_eq!(remains, [true, false]);
}

#[test]
fn attempts_are_capped_on_a_large_pool() {
    let instances: String = (1..=40).map(|n| format!("i{n} = 'db:{n}'\n")).collect();
    let table = table(&format!("[database.d.instances]\n{instances}[service.s]"));
    assert_eq!(offers(&table, "(SERVICE_NAME=s)").unwrap().len(), Selection::MAX_ATTEMPTS);
}

#[test]
fn a_network_name_may_differ_by_database() {
    let table = table(FILE);
    let route = select(&table, "(CONNECT_DATA=(SERVICE_NAME=renamed))").unwrap();
    let names = ["b", "w"].map(|name| route.network_name(instance(&table, name)));
    assert_eq!(names, [None, Some("sales_west")]);
}

#[test]
fn an_address_tells_the_instances_of_the_pool_that_have_it() {
    let at = |text: &str| {
        let table = table(text);
        let there = select(&table, SALES)
            .unwrap()
            .instances_at(instance(&table, "a"), "192.0.2.2:1".parse().unwrap());
        Vec::from_iter(there.iter().map(|instance| instance.name.clone()))
    };
    assert_eq!(at(FILE), ["b"]);
    assert_eq!(at(&FILE.replace("192.0.2.3", "192.0.2.2")), ["b", "c"]);
    assert_eq!(at(&FILE.replace("w:2", "192.0.2.2:1").replace("h:1", "192.0.2.2:1")), ["b", "w"]);
}

proptest! {
    #![proptest_config(seeded::cases(100))]

    #[test]
    fn the_fewest_sessions_win_as_sessions_come_and_go(
        endings in proptest::collection::vec(any::<Option<proptest::sample::Index>>(), 0..60),
    ) {
        let (table, mut leases) = (table(FILE), Vec::new());
        let counts = || ["a", "b", "c"].map(|name| instance(&table, name).instance.sessions());
        for ending in endings {
            let chosen = &select(&table, SALES).unwrap().next(NOW).unwrap().instance;
            prop_assert_eq!(Some(chosen.sessions()), counts().into_iter().min());
            leases.push(Lease::new(chosen));
            if let Some(which) = ending {
                leases.swap_remove(which.index(leases.len()));
            }
            prop_assert_eq!(counts().iter().sum::<u32>() as usize, leases.len());
        }
    }
}
