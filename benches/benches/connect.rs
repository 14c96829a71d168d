//! What routing costs a connection: parsing its CONNECT, and selecting an instance.
#![allow(clippy::unwrap_used, reason = "a panic fails the benchmark")]

#[path = "../../tests/support/captures.rs"]
mod captures;

use std::hint::black_box;
use std::time::Duration;

use bytes::BytesMut;
use criterion::{Criterion, criterion_group, criterion_main};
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

criterion_group!(benches, routing);
criterion_main!(benches);
