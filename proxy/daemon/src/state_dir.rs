//! The directory that the two daemons share.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use tnsgate_control::Daemon;

/// Makes sure that no second such daemon uses it. The lock ends with the process, however it ends.
pub fn claim(state_dir: &Path, daemon: Daemon) -> Result<File> {
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o660).custom_flags(libc::O_NOFOLLOW);
    let made = DirBuilder::new().recursive(true).mode(0o750).create(state_dir);
    let lock = made
        .and_then(|()| options.open(state_dir.join(format!("{daemon}.lock"))))
        .with_context(|| {
            format!(
                "cannot use {}; set state_dir to a directory that this user may write",
                state_dir.display()
            )
        })?;
    lock.try_lock().map_err(|_| {
        anyhow!(
            "another {daemon} is using {}; stop it, or give this one its own state_dir",
            state_dir.display()
        )
    })?;
    Ok(lock)
}
