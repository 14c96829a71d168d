//! Each behaviour of the simulated database, as a client sees it.
#![cfg(test)]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tnsgate_loadgen::{Answer, Client, Database, DatabaseConfig, Failure, Target};
use tnsgate_tns::{Connect, RESEND};

fn start(config: DatabaseConfig) -> Database {
    Database::start("127.0.0.1:0".parse().unwrap(), config).unwrap()
}

fn reach(target: &Target) -> Result<String, Failure> {
    let mut client = Client::connect_within(target, Duration::from_secs(10))?;
    let name = client.database()?;
    client.close().map(|()| name)
}

#[test]
fn knows_its_services_in_any_case_and_answers_ping() {
    let database =
        start(DatabaseConfig { services: vec!["sales".into()], ..DatabaseConfig::named("east") });
    let ask =
        |data| reach(&Target::descriptor(database.address(), &format!("(CONNECT_DATA={data})")));
    assert_eq!(ask("(SERVICE_NAME=SALES)").unwrap(), "east");
    assert_eq!(database.last_descriptor().unwrap(), "(CONNECT_DATA=(SERVICE_NAME=SALES))");
    for (data, error) in [
        ("(SERVICE_NAME=hr)", 12514),
        ("(SID=hr)", 12505),
        ("(SERVER=dedicated)", 12504),
        ("(COMMAND=stop)", 12508),
        ("(SID=", 1153),
        ("(COMMAND=ping)", 0),
    ] {
        assert_eq!(ask(data), Err(Failure::Refused(error)), "{data}");
    }
    let counts = database.counts();
    assert_eq!((counts.connections, counts.logons, counts.pings), (7, 1, 1));
}

#[test]
fn asks_to_resend_and_then_redirects() {
    let instance = start(DatabaseConfig::named("west"));
    let answer = Answer::Redirect(instance.address());
    let scan = start(DatabaseConfig { resend: true, answer, ..DatabaseConfig::named("scan") });
    assert_eq!(reach(&Target::service(scan.address(), "sales")).unwrap(), "west");

    let mut stream = TcpStream::connect(scan.address()).unwrap();
    stream.write_all(&Connect::new("(CONNECT_DATA=(SID=a))").unwrap().encode(false)).unwrap();
    let mut first = [0; RESEND.len()];
    stream.read_exact(&mut first).unwrap();
    assert_eq!(first, RESEND);
}

#[test]
fn refuses_stalls_and_recovers() {
    let database =
        start(DatabaseConfig { answer: Answer::Refuse(12528), ..DatabaseConfig::named("east") });
    let target = Target::service(database.address(), "sales");
    assert_eq!(reach(&target), Err(Failure::Refused(12528)));
    database.set_answer(Answer::Stall);
    let stalled = Client::connect_within(&target, Duration::from_millis(100));
    assert_eq!(stalled.unwrap_err(), Failure::TimedOut);
    database.set_answer(Answer::Accept);
    assert_eq!(reach(&target).unwrap(), "east");
}

#[test]
fn serves_plain_tcp_and_messages_of_any_size() {
    let database =
        start(DatabaseConfig { plain_tcp: true, threads: 2, ..DatabaseConfig::named("hub") });
    let mut client = Client::connect(&Target::plain_tcp(database.address())).unwrap();
    for (request, reply) in [(64, 65), (128, 20_000_003), (20_000_001, 128)] {
        client.exchange(request, reply).unwrap();
    }
    assert_eq!(client.exchange(63, 128), Err(Failure::BadSize));
    assert_eq!(client.database().unwrap(), "hub");
}

#[test]
fn a_drop_ends_the_sessions() {
    let database = start(DatabaseConfig::named("east"));
    let mut client = Client::connect(&Target::service(database.address(), "sales")).unwrap();
    assert_eq!(database.counts().open, 1);
    drop(database);
    assert!(matches!(client.database(), Err(Failure::Closed | Failure::Os(_))));
}
