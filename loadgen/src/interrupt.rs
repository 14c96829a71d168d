//! Turns Ctrl-C into an ordinary return, so that destructors remove what was set up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on SIGINT, SIGTERM and SIGHUP end workloads early in place of ending the process.
pub fn catch() -> std::io::Result<()> {
    [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .try_for_each(|signal| signal_hook::flag::register(signal, REQUESTED.clone()).map(drop))
}

pub fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

pub fn check() -> anyhow::Result<()> {
    anyhow::ensure!(!is_requested(), "interrupted");
    Ok(())
}
