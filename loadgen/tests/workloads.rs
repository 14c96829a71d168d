//! What the workloads report, against good targets and against a relay that misbehaves.
#![cfg(test)]

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use tnsgate_loadgen::{Answer, Database, DatabaseConfig, Event, Pattern, Report, Target, Workload};

const SECOND: Duration = Duration::from_secs(1);

fn start(config: DatabaseConfig) -> (Database, Target) {
    let database = Database::start("127.0.0.1:0".parse().unwrap(), config).unwrap();
    let target = Target::service(database.address(), "sales");
    (database, target)
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Flip,
    Lose,
    Double,
    SwapWithPrevious,
    Pause(Duration),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

/// Runs one session through a relay that commits `fault` at byte `position` of one direction.
fn run_with_fault(
    (fault, direction, position): (Fault, Direction, usize),
    workload: impl FnOnce(Target) -> Workload,
) -> Report {
    let (database, _) = start(DatabaseConfig { plain_tcp: true, ..DatabaseConfig::named("east") });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = Target::plain_tcp(listener.local_addr().unwrap());
    let server = TcpStream::connect(database.address()).unwrap();
    let copy = move |mut from: &TcpStream, mut to: &TcpStream, this: Direction| {
        let (mut buffer, mut seen) = ([0; 4096], 0);
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            let mut bytes = buffer[..len].to_vec();
            if this == direction && (seen..seen + len).contains(&position) {
                let at = position - seen;
                match fault {
                    Fault::Flip => bytes[at] ^= 1,
                    Fault::Lose => drop(bytes.remove(at)),
                    Fault::Double => bytes.insert(at, bytes[at]),
                    Fault::SwapWithPrevious => bytes[at - 8..at + 8].rotate_left(8),
                    Fault::Pause(time) => thread::sleep(time),
                }
            }
            seen += len;
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| copy(&client, &server, Direction::Requests));
            copy(&server, &client, Direction::Replies);
        });
    });
    workload(target).run().unwrap()
}

fn two_verified_exchanges(target: Target) -> Workload {
    Workload { operations: Some(2), verify: true, ..Workload::oltp(target, 1, 10 * SECOND) }
}

#[test]
fn verification_catches_a_flip_of_any_byte() {
    for direction in [Direction::Requests, Direction::Replies] {
        for position in 0..128 {
            let report = run_with_fault((Fault::Flip, direction, position), two_verified_exchanges);
            assert_eq!(report.mismatches, 1, "{direction:?} {position}: {report}");
        }
    }
}

#[test]
fn verification_catches_lost_doubled_and_reordered_bytes() {
    for direction in [Direction::Requests, Direction::Replies] {
        for fault in [
            (Fault::Lose, direction, 4),
            (Fault::Lose, direction, 200),
            (Fault::Double, direction, 100),
            (Fault::Double, direction, 127),
            (Fault::Double, direction, 255),
            (Fault::SwapWithPrevious, direction, 96),
        ] {
            let report = run_with_fault(fault, two_verified_exchanges);
            assert_eq!(report.mismatches, 1, "{fault:?}: {report}");
        }
        // Each message is 128 bytes on the wire, so there is no such byte.
        let report = run_with_fault((Fault::Flip, direction, 256), two_verified_exchanges);
        assert!(report.is_clean() && report.operations == 2, "{report}");
    }
}

fn open_loop(target: Target) -> Workload {
    Workload { pattern: Pattern::OpenLoop { rate: 1000.0 }, ..Workload::oltp(target, 1, SECOND) }
}

#[test]
fn the_open_loop_charges_a_stall_to_every_request_that_it_delays() {
    let stall = (Fault::Pause(SECOND / 2), Direction::Replies, 128 * 10);
    let open = run_with_fault(stall, open_loop);
    assert!(open.is_clean() && open.latency_us.p90 > 350_000.0, "{open}");
    assert!((990..1300).contains(&(open.operations + open.unsent)), "{open}");

    let closed = run_with_fault(stall, |target| Workload::oltp(target, 1, SECOND));
    assert!(closed.latency_us.p90 < 100_000.0 && closed.latency_us.max > 490_000.0, "{closed}");
}

#[test]
fn the_open_loop_counts_a_stall_that_outlasts_the_run() {
    let report = run_with_fault((Fault::Pause(SECOND * 3 / 2), Direction::Replies, 0), open_loop);
    assert!(report.unsent > 900 && report.latency_us.p50 > 400_000.0, "{report}");
}

#[test]
fn a_storm_makes_exactly_its_connections_and_sorts_the_outcomes() {
    let (database, target) = start(DatabaseConfig::named("east"));
    let storm = Workload { threads: 3, verify: true, ..Workload::storm(target, 200) };
    let report = storm.run().unwrap();
    assert!(report.is_clean(), "{report}");
    assert_eq!([report.operations, report.databases["east"], database.counts().logons], [200; 3]);

    database.set_answer(Answer::Refuse(12516));
    let report = storm.run().unwrap();
    assert_eq!((report.operations, report.refusals[&12516], report.is_clean()), (0, 200, false));
}

#[test]
fn runs_end_when_the_target_hangs() {
    let (_database, target) =
        start(DatabaseConfig { answer: Answer::Stall, ..DatabaseConfig::named("east") });
    for workload in [
        Workload::storm(target.clone(), u64::MAX),
        Workload::oltp(target.clone(), 5000, 60 * SECOND),
        Workload::idle(target, 1, 60 * SECOND),
    ] {
        let began = Instant::now();
        let report = Workload { timeout: SECOND / 10, ..workload }.run().unwrap();
        assert!(report.errors["timed out"] > 0 && began.elapsed() < 5 * SECOND, "{report}");
    }
}

#[test]
fn idle_sessions_are_open_when_the_window_closes_and_work_afterwards() {
    let (database, target) = start(DatabaseConfig::named("east"));
    let mut open = 0;
    let report = Workload::idle(target, 200, SECOND / 10).run_observed(|event| {
        if event == Event::Closed {
            open = database.counts().open;
        }
    });
    assert_eq!((open, report.unwrap().operations), (200, 200));
}

#[test]
fn the_warm_up_is_not_measured() {
    let report = run_with_fault((Fault::Pause(SECOND / 2), Direction::Replies, 0), |target| {
        Workload { warmup: SECOND, operations: Some(10), ..Workload::oltp(target, 1, SECOND) }
    });
    assert!(report.operations == 10 && report.latency_us.max < 490_000.0, "{report}");
}
