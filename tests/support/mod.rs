//! What every end-to-end suite needs.
#![allow(dead_code, reason = "each suite uses a part")]

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

pub const TNSGATE: &str = env!("CARGO_BIN_EXE_tnsgate");
/// Long enough for a loaded machine. Nothing that passes waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Says so and returns true if the test cannot run here. In CI that is a failure.
pub fn skip_unless(possible: bool, need: &str) -> bool {
    if !possible {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        assert!(std::env::var_os("CI").is_none(), "{test} needs {need}, and CI may not skip");
        // Not `eprintln!`, which the test harness hides.
        let _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {need}");
    }
    !possible
}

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
