//! The `tnsgate-agent` command.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tnsgate_daemon::{Log, file, process};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Watches the databases and feeds tnsgate its routing tables. It runs in the foreground, needs no
/// privilege, and reloads the file on SIGHUP.
#[derive(Parser)]
#[command(name = "tnsgate-agent", version)]
struct Arguments {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = file::DEFAULT_PATH)]
    config: PathBuf,
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tnsgate-agent: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let notices = Log::to(io::stderr())?;
    process::run(&[&notices], tnsgate_agent::serve(&arguments.config, &notices))
}
