//! A directory with the program and its file, for runs that need another user or other mounts.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use tnsgate_control::Status;
use tnsgate_loadgen::process::{Process, output_of};

use crate::support::{PATIENCE, TNSGATE, eventually};

const NOBODY: u32 = 65534;

pub struct Site(TempDir);

impl Site {
    pub fn new(text: &str) -> Self {
        let site = Self(TempDir::new().unwrap());
        fs::write(site.path("gate.toml"), format!("state_dir = 'state'\n{text}")).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, verb: &str) -> Command {
        self.with_arguments(Command::new(TNSGATE), verb)
    }

    pub fn with_arguments(&self, mut program: Command, verb: &str) -> Command {
        program.args([verb, "--config"]).arg(self.path("gate.toml"));
        program
    }

    /// `run`, as this user unless that is root.
    pub fn unprivileged(&self) -> Command {
        if self.0.path().metadata().unwrap().uid() != 0 {
            return self.command("run");
        }
        // The build may be out of that user's reach. Written from this process, the copy could
        // still be open in another test's child, and would not execute.
        output_of(Command::new("install").arg(TNSGATE).arg(self.path("tnsgate"))).unwrap();
        fs::set_permissions(self.path("gate.toml"), Permissions::from_mode(0o644)).unwrap();
        std::os::unix::fs::chown(self.0.path(), Some(NOBODY), None).unwrap();
        let mut command = self.with_arguments(Command::new(self.path("tnsgate")), "run");
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    /// `run`, as that user with the two capabilities that the manual asks for. Needs root.
    pub fn with_least_capabilities(&self) -> Command {
        const CAPABILITIES: &str = "+bpf,+net_admin";
        let mut command = Command::new("setpriv");
        command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
        command.args([
            "--clear-groups",
            "--inh-caps",
            CAPABILITIES,
            "--ambient-caps",
            CAPABILITIES,
        ]);
        command.arg(self.unprivileged().get_program());
        self.with_arguments(command, "run")
    }

    /// `run`, on a kernel that seems to forbid io_uring.
    pub fn without_io_uring(&self) -> Command {
        let mut command = Command::new("strace");
        command.args([
            "-D",
            "-f",
            "-o",
            "/dev/null",
            "-e",
            "inject=io_uring_setup:error=EPERM",
            TNSGATE,
        ]);
        self.with_arguments(command, "run")
    }

    pub fn start(&self, command: Command) -> (Process, Status) {
        let mut process = self.spawn(command);
        let status = process
            .wait_until_ready(PATIENCE, || Ok(tnsgate_control::status(&self.path("state"))?));
        (process, status.unwrap_or_else(|error| panic!("{error:#}: {}", self.notices())))
    }

    /// What a command that must fail has to say.
    #[track_caller]
    pub fn failure(&self, command: Command) -> String {
        let mut process = self.spawn(command);
        eventually("the command ends", || process.exit_status().is_some());
        assert_eq!(process.exit_status().unwrap().code(), Some(1), "{}", self.notices());
        self.notices()
    }

    /// Of the latest command.
    pub fn notices(&self) -> String {
        fs::read_to_string(self.path("stderr")).unwrap()
    }

    fn spawn(&self, mut command: Command) -> Process {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        Process::spawn(command.stdout(stdout).stderr(stderr)).unwrap()
    }
}
