//! What routing costs a connection: parsing its CONNECT, and selecting an instance.
#![allow(clippy::unwrap_used, reason = "a panic fails the benchmark")]

#[path = "../../tests/support/captures.rs"]
mod captures;

use std::hint::black_box;
use std::time::Duration;

use bytes::BytesMut;
use criterion::{Criterion, criterion_group, criterion_main};
use tnsgate_routing::feed::Loads;
use tnsgate_routing::report::Load;
use tnsgate_routing::{Config, Lease, Table};
use tnsgate_tns::{Connect, ConnectReader, Request};

const CAPTURES: [(&str, &str); 2] = [
    ("inline", include_str!("../../tests/fixtures/captures/python-short.hex")),
    ("long", include_str!("../../tests/fixtures/captures/node-long.hex")),
];

/// A primary and a standby of four instances each. Two of the services are those of the captures.
fn table(services: usize) -> Table {
    let mut file = String::from("[[listener]]\naddress = '127.0.0.1:0'\n");
    for (role, service) in [("primary", "sales"), ("physical_standby", "sales_ro")] {
        file += &format!("[service.{service}]\nrole = '{role}'\n");
        file += &format!("[database.{role}]\nrole = '{role}'\npool = 'cust_sdb'\n");
        file.extend((1..=4).map(|n| format!("instances.{role}{n} = '{role}{n}.test:1521'\n")));
    }
    file.extend((2..services).map(|n| format!("[service.other{n}]\n")));
    Table::build(&Config::parse(file.as_bytes()).unwrap(), None)
}

/// With the copy into a fresh buffer that a connection makes too.
fn read(packets: &[u8]) -> Connect {
    ConnectReader::default().read(&mut BytesMut::from(black_box(packets))).unwrap().unwrap()
}

fn select(table: &Table, request: &Request) -> Lease {
    let chosen = table.select(black_box(request), None).unwrap().next(Duration::ZERO);
    Lease::new(&chosen.unwrap().instance)
}

fn routing(criterion: &mut Criterion) {
    let tables = [2, 10_000].map(|services| (services, table(services)));
    for (form, capture) in CAPTURES {
        let packets = captures::Capture::parse(capture).packets.concat();
        criterion.bench_function(&format!("parse/{form}"), |bencher| {
            bencher.iter(|| drop(black_box(Request::parse(read(&packets).descriptor()))));
        });
        let connect = read(&packets);
        let request = Request::parse(connect.descriptor()).unwrap();
        for (services, table) in &tables {
            let case = format!("{form}/{services}_services");
            criterion.bench_function(&format!("select/{case}"), |bencher| {
                bencher.iter(|| select(table, &request));
            });
            criterion.bench_function(&format!("parse_and_select/{case}"), |bencher| {
                bencher
                    .iter(|| select(table, &Request::parse(read(&packets).descriptor()).unwrap()));
            });
        }
    }
}

/// Oracle's limits: 10,000 services, 10,000 instances and 10 regions. With two pools, each service
/// has 5,000 instances.
fn large_table(pools: usize, loads: bool) -> Table {
    const SIZE: usize = 10_000;
    let mut file = String::from("region = 'r0'\n[[listener]]\naddress = '127.0.0.1:0'\n");
    for n in 0..SIZE {
        let (pool, region) = (n % pools, n / pools % 10);
        file += &format!("[database.d{n}]\npool = 'p{pool}'\nregion = 'r{region}'\n");
        file += &format!("instances.i{n} = 'h{n}.test:1521'\n[service.s{n}]\npool = 'p{pool}'\n");
    }
    let table = Table::build(&Config::parse(file.as_bytes()).unwrap(), None);
    for n in (0..SIZE).filter(|_| loads) {
        let load = Load { goodness: n as f32, delta: 1.0 };
        let services =
            (n % pools..SIZE).step_by(pools).map(|service| (format!("s{service}"), load));
        table.report(&Loads {
            database: format!("d{n}"),
            instance: format!("i{n}"),
            services: services.collect(),
        });
    }
    table
}

/// Every service in turn, in a scattered order, so that the caches hold little of what is needed.
fn at_scale(criterion: &mut Criterion) {
    let descriptors: Vec<_> = (0..10_000)
        .map(|n| format!("(CONNECT_DATA=(SERVICE_NAME=s{}))", n * 7919 % 10_000))
        .collect();
    let requests: Vec<_> =
        descriptors.iter().map(|text| Request::parse(text.as_bytes()).unwrap()).collect();
    for (case, pools, loads) in [
        ("pools_of_4", 2500, false),
        ("pools_of_4_with_loads", 2500, true),
        ("pools_of_16_with_loads", 625, true),
        ("pools_of_5000", 2, false),
    ] {
        let (table, mut requests) = (large_table(pools, loads), requests.iter().cycle());
        criterion.bench_function(&format!("select_among_10000/{case}"), |bencher| {
            bencher.iter(|| select(&table, requests.next().unwrap()));
        });
    }
}

criterion_group!(benches, routing, at_scale);
criterion_main!(benches);
