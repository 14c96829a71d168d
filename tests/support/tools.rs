//! The Python and Node.js programs that `tests/run.sh` installs.
#![allow(dead_code, reason = "each suite uses a part")]

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::skip_unless;

const PYTHON: &str = "target/tools/venv/bin/python";

pub fn skip_unless_installed() -> bool {
    let needed = [PYTHON, "tests/drivers/node/node_modules/oracledb"];
    skip_unless(needed.iter().all(|path| in_project(path).exists()), "what tests/run.sh installs")
}

pub fn skip_unless_python() -> bool {
    skip_unless(in_project(PYTHON).exists(), "what tests/run.sh installs")
}

pub fn python(script: &str) -> Command {
    let mut command = Command::new(in_project(PYTHON));
    // Without `-B` it would leave compiled modules in the source tree.
    command.arg("-B").arg(in_project("tests/drivers/python").join(script));
    command
}

pub fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(in_project("tests/drivers/node").join(script));
    command
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}
