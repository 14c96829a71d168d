//! From an order to the first connection that it routes.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tnsgate_control::TIMEOUT;
use tnsgate_control::agent::Request;
use tnsgate_loadgen::{Client, Failure, Target, interrupt};
use tnsgate_routing::order::{Order, Scope, Verb};
use tnsgate_tns::ora;

use super::estate::{Estate, Shape};

const PAUSE: Duration = Duration::from_millis(5);

/// Each time runs from before the agent's socket is dialled until a client, which connects over and
/// over, has the new database's first reply or the new refusal.
pub fn measure(estate: &Estate, changes: usize) -> anyhow::Result<Vec<Duration>> {
    let target = match estate.shape {
        Shape::SmallPools => estate.target("s0"),
        Shape::OnePool => Target::descriptor(
            estate.proxy.address(),
            "(CONNECT_DATA=(SERVICE_NAME=s0)(INSTANCE_NAME=a0_1))",
        ),
    };
    let reach = || Client::connect(&target)?.database();
    let relocate = |from, to| {
        Order::new(Verb::Relocate(Scope::database(to)), Some("s0"), Scope::database(from))
    };
    let drain = |verb| Order::new(verb, None, Scope::instance("a0", "a0_1"));
    let there_and_back = match estate.shape {
        Shape::SmallPools => {
            [(relocate("a0", "b0"), Ok("b".into())), (relocate("b0", "a0"), Ok("a".into()))]
        }
        Shape::OnePool => [
            (drain(Verb::Stop), Err(Failure::Refused(ora::UNKNOWN_INSTANCE))),
            (drain(Verb::Start), Ok("a".into())),
        ],
    };
    let mut delays = Vec::new();
    for (order, expected) in there_and_back.iter().cycle().take(changes) {
        ensure!(reach() != *expected, "the change was in force before it was ordered");
        let began = Instant::now();
        let pending = estate.send(&Request::Order(order.clone()))?;
        while reach() != *expected {
            ensure!(began.elapsed() < TIMEOUT, "no connection followed {order:?}");
        }
        delays.push(began.elapsed());
        pending.finish()?;
        interrupt::check()?;
        sleep(PAUSE);
    }
    Ok(delays)
}
