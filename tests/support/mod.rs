//! What every end-to-end suite needs.
#![allow(dead_code, reason = "each suite uses a part")]

mod skip;

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

pub use skip::skip_unless;

pub const TNSGATE: &str = env!("CARGO_BIN_EXE_tnsgate");
/// Long enough for a loaded machine. Nothing that passes waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn skip_unless_root() -> bool {
    skip_unless(std::fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0), "root")
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "still not true after {PATIENCE:?}: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
