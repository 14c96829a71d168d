//! Stand-in databases with a SQL probe.

use std::ops::Deref;
use std::{fmt, fs};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::standin::StandIn;

pub const PASSWORD: &str = "Tr0ub4dor_and_3";

/// A database and its one instance, which have the same name.
pub struct Probed {
    standin: StandIn,
    name: &'static str,
    declared_role: &'static str,
    password_file: NamedTempFile,
}

impl Probed {
    pub fn primary(name: &'static str) -> Self {
        Self::start(name, "primary", json!({}))
    }

    pub fn standby(name: &'static str) -> Self {
        Self::start(name, "physical_standby", json!({"role": "PHYSICAL STANDBY"}))
    }

    fn start(name: &'static str, declared_role: &'static str, settings: Value) -> Self {
        let (standin, password_file) =
            (StandIn::start_with(name, settings), NamedTempFile::new().unwrap());
        let probed = Self { standin, name, declared_role, password_file };
        probed.change_password(PASSWORD);
        probed
    }

    /// In the database, and then in the agent's file.
    pub fn change_password(&self, password: &str) {
        self.set(json!({"password": password, "expired": false}));
        fs::write(self.password_file.path(), password).unwrap();
    }

    pub fn crash(&self) {
        self.set(json!({"listening": false, "drop": "all"}));
    }
}

impl Deref for Probed {
    type Target = StandIn;

    fn deref(&self) -> &StandIn {
        &self.standin
    }
}

/// Its section of the file, left open.
impl fmt::Display for Probed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, declared_role, standin, password_file } = self;
        writeln!(f, "\n[database.{name}]\nrole = '{declared_role}'")?;
        writeln!(f, "instances.{name} = '{}'", standin.address)?;
        writeln!(f, "probe = {{ user = 'probe', password_file = {:?} }}", password_file.path())
    }
}
