//! Simulated databases with a command for a probe, and their clients.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tnsgate_loadgen::{Client, Database, DatabaseConfig, Failure, Target};

use crate::gate::ANY_PORT;
use crate::site::Site;
use crate::support::PATIENCE;

/// A database and its one instance, which have the same name.
pub struct Simulated {
    pub database: Database,
    name: &'static str,
    declared_role: &'static str,
    directory: TempDir,
}

pub fn primary() -> Value {
    json!({"role": "PRIMARY", "open_mode": "READ WRITE"})
}

pub fn standby(lag: u32) -> Value {
    json!({"role": "PHYSICAL STANDBY", "open_mode": "READ ONLY WITH APPLY", "lag": lag})
}

impl Simulated {
    pub fn primary(name: &'static str) -> Self {
        Self::start(name, "primary", primary())
    }

    pub fn standby(name: &'static str) -> Self {
        Self::start(name, "physical_standby", standby(0))
    }

    fn start(name: &'static str, declared_role: &'static str, report: Value) -> Self {
        let directory = TempDir::new().unwrap();
        let simulated = Self { database: listener(name), name, declared_role, directory };
        simulated.report(report);
        simulated
    }

    /// What its probe prints from now on.
    pub fn report(&self, report: Value) {
        let draft = self.directory.path().join("draft");
        fs::write(&draft, report.to_string()).unwrap();
        fs::rename(draft, self.report_path()).unwrap();
    }

    pub fn report_path(&self) -> PathBuf {
        self.directory.path().join("report.json")
    }
}

/// Its section of the file, left open.
impl std::fmt::Display for Simulated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, declared_role, database, .. } = self;
        writeln!(f, "\n[database.{name}]\nrole = '{declared_role}'")?;
        writeln!(f, "instances.{name} = '{}'", database.address())?;
        writeln!(f, "probe.command = ['/bin/cat', {:?}]", self.report_path())
    }
}

pub fn listener(name: &str) -> Database {
    Database::start(ANY_PORT, DatabaseConfig::named(name)).unwrap()
}

/// The instances `i1` and `i2`, and the section of their database `rac`, which has no probe.
pub fn rac() -> ([Database; 2], String) {
    let nodes = ["i1", "i2"].map(listener);
    let [one, two] = nodes.each_ref().map(Database::address);
    (nodes, format!("\n[database.rac]\ninstances = {{ i1 = '{one}', i2 = '{two}' }}\n"))
}

impl Site {
    pub fn connect(&self, service: &str) -> Result<Client, Failure> {
        Client::connect(&Target::service(self.proxy.address(), service))
    }

    /// `more` is further `CONNECT_DATA`.
    pub fn connect_with(&self, service: &str, more: &str) -> Result<Client, Failure> {
        let descriptor = crate::packets::description(&format!("(SERVICE_NAME={service}){more}"));
        Client::connect(&Target::descriptor(self.proxy.address(), &descriptor))
    }

    #[track_caller]
    pub fn session_on(&self, service: &str, instance: &str) -> Client {
        let mut client =
            self.connect_with(service, &format!("(INSTANCE_NAME={instance})")).unwrap();
        client.database().unwrap();
        client
    }

    /// Where a new connection goes.
    pub fn reached(&self, service: &str) -> Result<String, Failure> {
        let mut client = self.connect(service)?;
        let name = client.database()?;
        client.close().map(|()| name)
    }
}

#[track_caller]
pub fn assert_open<'c>(clients: impl IntoIterator<Item = &'c mut Client>) {
    for (index, client) in clients.into_iter().enumerate() {
        assert_eq!(client.database().err(), None, "session {index}");
    }
}

#[track_caller]
pub fn assert_cut(client: Client) {
    let mut stream = client.into_stream().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let end = stream.read_to_end(&mut Vec::new());
    assert_eq!(end.map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
}
