//! The agent's side of the feed.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tnsgate_control::feed::{self, Ack, HEARTBEAT, Message};
use tnsgate_control::proxy::{self, Query};
use tnsgate_control::{MAX_REQUEST, TIMEOUT};
use tnsgate_daemon::socket::Lines;
use tnsgate_routing::order::Scope;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::agent::Agent;

const RECONNECT: Duration = Duration::from_millis(20);
const DRAIN_POLL: Duration = Duration::from_millis(100);

pub async fn feed(agent: &Rc<Agent>, state_dir: &Path) {
    let path = feed::socket_path(state_dir);
    loop {
        match UnixStream::connect(&path).await {
            Ok(stream) => {
                let Err(error) = converse(agent, Lines::new(stream)).await;
                // A proxy that has reloaded is back at once.
                if error.kind() == io::ErrorKind::TimedOut {
                    report(agent, "the proxy does not answer".into());
                }
            }
            Err(error) => {
                report(agent, format!("no proxy takes tables at {}: {error}", path.display()))
            }
        }
        sleep(RECONNECT).await;
    }
}

fn report(agent: &Agent, why: String) {
    agent.outbox.delivered.send_if_modified(|(_, error)| {
        let is_news = error.as_ref() != Some(&why);
        if is_news {
            agent.notices.say(&why);
            *error = Some(why);
        }
        is_news
    });
}

async fn converse(agent: &Rc<Agent>, mut proxy: Lines) -> io::Result<Infallible> {
    let mut version = read_ack(&mut proxy).await?.version;
    // The proxy has just read the file.
    agent.reload(false);
    let _ = agent.ready.subscribe().wait_for(|ready| *ready).await;
    let (outbox, mut heartbeat) = (&agent.outbox, Instant::now());
    outbox.post(agent.estate().loads(), true);
    loop {
        let wanted = outbox.wanted.get();
        if wanted > outbox.delivered.borrow().0 {
            version = send_table(agent, &mut proxy, version, wanted).await?;
        } else if heartbeat.elapsed() >= HEARTBEAT {
            heartbeat = Instant::now();
            let in_force = exchange(&mut proxy, Message::Alive(version)).await?.version;
            outbox.post(Vec::new(), std::mem::replace(&mut version, in_force) != in_force);
        } else if !outbox.loads.borrow().is_empty() {
            exchange(&mut proxy, Message::Loads(outbox.loads.take().into_values().collect()))
                .await?;
        } else {
            tokio::select! {
                () = outbox.work.notified() => {}
                () = sleep(HEARTBEAT.saturating_sub(heartbeat.elapsed())) => {}
                () = proxy.stirs() => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }
}

/// Returns the version that is then in force.
async fn send_table(
    agent: &Rc<Agent>,
    proxy: &mut Lines,
    in_force: u64,
    wanted: u64,
) -> io::Result<u64> {
    let table = agent.estate().feed(in_force.saturating_add(1));
    let (version, last_cut) = (table.version, table.cuts.last().map(|cut| cut.id));
    let ack = exchange(proxy, Message::Table(table)).await?;
    match ack.rejected {
        None => {
            let (count, error) = agent.outbox.delivered.send_replace((wanted, None));
            if count == 0 || error.is_some() {
                agent.notices.say(format_args!("the proxy routes by table {version}"));
            }
            last_cut.into_iter().for_each(|id| agent.apply(|estate, _| estate.cuts_done(id)));
        }
        // Something else has fed it meanwhile.
        Some(_) if ack.version > in_force => {}
        Some(why) => {
            report(agent, format!("ALARM: the proxy rejects the table: {why}"));
            sleep(HEARTBEAT).await;
        }
    }
    Ok(ack.version)
}

async fn exchange(proxy: &mut Lines, message: Message) -> io::Result<Ack> {
    proxy.write(&message).await?;
    read_ack(proxy).await
}

async fn read_ack(proxy: &mut Lines) -> io::Result<Ack> {
    timeout(TIMEOUT, proxy.read(MAX_REQUEST)).await??.map_err(io::Error::other)
}

/// Tells the estate when the source of a GoldenGate hand-over has no session left.
pub async fn watch_drains(agent: &Rc<Agent>, state_dir: &Path) {
    loop {
        sleep(DRAIN_POLL).await;
        let awaited = agent.estate().drains_awaited();
        for (service, database) in awaited {
            // A count proves nothing while the proxy may still send clients there.
            let wanted = agent.outbox.wanted.get();
            if wanted == 0 || agent.outbox.in_force().await.is_err() {
                break;
            }
            let query = Query {
                service: Some(service.clone()),
                scope: Scope::database(&database),
                list: false,
            };
            let state_dir = state_dir.to_owned();
            let sessions = spawn_blocking(move || proxy::sessions(&state_dir, query)).await;
            if matches!(sessions, Ok(Ok(sessions)) if sessions.counts.is_empty())
                && wanted == agent.outbox.wanted.get()
            {
                agent.apply(|estate, now| estate.observe_drained(&service, &database, now));
            }
        }
    }
}
