//! Tests that cannot run everywhere.

use std::io::Write;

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
