//! The `tnsgate` command.

mod report;
mod run;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tnsgate_daemon::file;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A proxy for Oracle database traffic.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The configuration file
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        default_value = "/etc/tnsgate/tnsgate.toml"
    )]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy in the foreground; SIGHUP reloads the file
    Run,
    /// Validate the file
    Check,
    /// Show what the running proxy is doing
    Status {
        /// Print JSON, for scripts
        #[arg(long)]
        json: bool,
    },
}

fn main() -> ExitCode {
    match execute(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read the output has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("tnsgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(Arguments { config: path, command }: Arguments) -> Result<()> {
    let text = match command {
        Command::Run => return run::run(&path),
        Command::Check => {
            let config = file::load(&path)?;
            file::warnings(&path, &config).for_each(|warning| eprintln!("{warning}"));
            format!("{} is valid: {}", path.display(), report::contents(&config))
        }
        Command::Status { json } => {
            let status = tnsgate_control::status(&file::state_dir(&path)?)?;
            if json { serde_json::to_string(&status)? } else { report::status(&status) }
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}
