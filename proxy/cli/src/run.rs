//! The daemon: its state directory, its signals and its control socket.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tnsgate_control::proxy::Request;
use tnsgate_control::{Daemon, MAX_REQUEST, TIMEOUT};
use tnsgate_daemon::{Log, file};
use tnsgate_dataplane::Proxy;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::RwLock;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{sleep, timeout};

use crate::report;

const MAX_CALLERS: usize = 16;

pub fn run(path: &Path) -> Result<()> {
    let (connections, notices) = (Log::to(io::stdout())?, Log::to(io::stderr())?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = LocalSet::new().block_on(&runtime, serve(path, &connections, &notices));
    connections.flush();
    notices.flush();
    result
}

async fn serve(path: &Path, connections: &Log, notices: &Log) -> Result<()> {
    // First, because until then a SIGHUP would end the process.
    let (mut hangup, mut terminate, mut interrupt) = (
        signal(SignalKind::hangup())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    // Log rotation scripts send these to other daemons, and by default they kill.
    let _ignored = (signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?);
    let config = file::load(path)?;
    file::warnings(path, &config).for_each(|warning| notices.say(warning));
    let state_dir = &config.process.state_dir;
    let _lock = claim(state_dir)?;
    let socket_path = Daemon::Proxy.socket_path(state_dir);
    let control = bind_control(&socket_path).with_context(|| {
        format!(
            "cannot listen on {} (state_dir must be writable, and its path short)",
            socket_path.display()
        )
    })?;
    let proxy = Proxy::start(&config, connections.clone(), notices.clone()).await?;
    notices.say(report::summary(&proxy.status().await));
    drop(config);
    // Loading the programs parses the kernel's type information, and leaves 20 MB unused.
    mimalloc::collect(true);

    let proxy = Rc::new(RwLock::new(proxy));
    let reloads = async {
        while hangup.recv().await.is_some() {
            let reloaded = reload(path, &proxy, notices).await;
            proxy.write().await.reload_error =
                reloaded.as_ref().err().map(|error| format!("{error:#}"));
            match reloaded {
                Ok(contents) => notices.say(format_args!("reloaded: {contents}")),
                Err(error) => notices.say(format_args!(
                    "not reloaded, the old configuration stays in force: {error:#}"
                )),
            }
        }
    };
    tokio::select! {
        () = reloads => {}
        () = answer_callers(&control, &proxy) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    notices.say("stopping; open sessions are reset");
    Ok(fs::remove_file(socket_path)?)
}

/// The lock ends with the process, however it ends.
fn claim(state_dir: &Path) -> Result<File> {
    let lock = DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(state_dir)
        .and_then(|()| File::open(state_dir));
    let lock = lock.with_context(|| {
        format!(
            "cannot use {}; set state_dir to a directory that this user may write",
            state_dir.display()
        )
    })?;
    lock.try_lock().map_err(|_| {
        anyhow!(
            "another proxy is using {}; stop it, or give this one its own state_dir",
            state_dir.display()
        )
    })?;
    Ok(lock)
}

fn bind_control(path: &Path) -> io::Result<UnixListener> {
    // One that a crash left. The lock shows that nobody is using it.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(listener)
}

async fn reload(path: &Path, proxy: &RwLock<Proxy>, notices: &Log) -> Result<String> {
    let config = file::load(path)?;
    proxy.write().await.reload(&config).await?;
    file::warnings(path, &config).for_each(|warning| notices.say(warning));
    Ok(report::contents(&config))
}

async fn answer_callers(control: &UnixListener, proxy: &Rc<RwLock<Proxy>>) {
    let mut callers = JoinSet::new();
    loop {
        if callers.len() == MAX_CALLERS {
            callers.join_next().await;
        }
        match control.accept().await {
            Ok((caller, _)) => {
                drop(callers.spawn_local(timeout(TIMEOUT, answer(caller, proxy.clone()))))
            }
            // Out of descriptors.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(mut caller: UnixStream, proxy: Rc<RwLock<Proxy>>) -> io::Result<()> {
    let mut line = Vec::new();
    BufReader::new((&mut caller).take(MAX_REQUEST)).read_until(b'\n', &mut line).await?;
    let response = match serde_json::from_slice(&line) {
        Ok(Request::Status) => Ok(proxy.read().await.status().await),
        Ok(_) => Err("this proxy answers only `status`".into()),
        Err(error) => Err(error.to_string()),
    };
    caller.write_all(&serde_json::to_vec(&response)?).await
}
