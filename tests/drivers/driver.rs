//! One session of any of the three drivers.

use std::fs;
use std::process::Command;
use std::thread;

use tempfile::NamedTempFile;
use tnsgate_loadgen::process::Process;

use crate::support::eventually;
use crate::tools::{node, python};

#[derive(Debug, Clone, Copy)]
pub enum Driver {
    Python,
    Node,
    Rust,
}

/// The first column of every row, or what the driver said when it failed.
type Outcome = Result<Vec<String>, String>;

impl Driver {
    pub fn run(self, connect_string: &str, queries: &[&str]) -> Outcome {
        match self {
            Self::Python => run_program(python("client.py"), connect_string, queries),
            Self::Node => run_program(node("client.mjs"), connect_string, queries),
            Self::Rust => {
                let connect_string = connect_string.to_owned();
                let queries = Vec::from_iter(queries.iter().map(ToString::to_string));
                // On a thread, so that a stall fails the test.
                let session = thread::spawn(move || run_crate(&connect_string, &queries));
                eventually("the driver ends", || session.is_finished());
                session.join().unwrap().map_err(|error| error.to_string())
            }
        }
    }
}

fn run_program(mut client: Command, connect_string: &str, queries: &[&str]) -> Outcome {
    let [rows, errors] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    client.stdout(rows.reopen().unwrap()).stderr(errors.reopen().unwrap());
    let mut process = Process::spawn(client.arg(connect_string).args(queries)).unwrap();
    eventually("the driver ends", || process.exit_status().is_some());
    if !process.exit_status().unwrap().success() {
        return Err(fs::read_to_string(errors).unwrap());
    }
    Ok(fs::read_to_string(rows).unwrap().lines().map(Into::into).collect())
}

fn run_crate(connect_string: &str, queries: &[String]) -> Result<Vec<String>, oracledb::Error> {
    let config = oracledb::Config::default().set_credentials("app", "app");
    let mut connection = oracledb::connect(config.set_connect_string(connect_string)?)?;
    let mut values = Vec::new();
    for query in queries {
        for row in connection.query(query, &[])? {
            values.push(row?.get(0)?);
        }
    }
    connection.close().map(|()| values)
}
