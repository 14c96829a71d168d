//! The probe that runs an operator's program.

mod answer;

use std::rc::Rc;
use std::time::Instant;

use tnsgate_routing::config::Program;
use tnsgate_routing::report::Reading;
use tokio::sync::Notify;

use super::Finding;
use super::context::{Context, rest};
use super::plan::Target;
use crate::program;

pub async fn watch(context: Rc<Context>, target: Target, program: Program, hurry: Rc<Notify>) {
    let port = target.address.port.to_string();
    let environment = [
        ("TNSGATE_DATABASE", &*target.name.database),
        ("TNSGATE_INSTANCE", &*target.name.instance),
        ("TNSGATE_HOST", &target.address.host),
        ("TNSGATE_PORT", &port),
    ];
    let heartbeat = target.goldengate.as_ref().map(|goldengate| goldengate.heartbeat);
    let mut hung = false;
    loop {
        let (timeout, secrets) = (context.settings().timeout, context.secrets.borrow().clone());
        let run = async {
            (Instant::now(), program::run(&program, &environment, &secrets, timeout).await)
        };
        let (started, output) = context.commands.run(hung, run).await;
        hung = started.elapsed() >= timeout;
        let reading = output.map_or_else(Reading::Failed, |text| answer::read(&text, heartbeat));
        context.send(&target.name, started, Finding::Reading(reading)).await;
        rest(started + context.settings().interval, &hurry).await;
    }
}
