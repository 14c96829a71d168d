//! The demo's databases: their listeners, what their probes say, and the file that names them.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;
use tnsgate_loadgen::{Answer, Database, DatabaseConfig};

use crate::values::ANY_LOOPBACK_PORT;

pub struct Site {
    pub east1a: Database,
    east1b: Database,
    _west1a: Database,
    scan: Database,
    /// A file for each database, which its probe prints.
    states: TempDir,
}

impl Site {
    pub fn start() -> anyhow::Result<Self> {
        let start = |name| Database::start(ANY_LOOPBACK_PORT, DatabaseConfig::named(name));
        let west1a = start("west1a")?;
        let answer = Answer::Redirect(west1a.address());
        let scan = DatabaseConfig { resend: true, answer, ..DatabaseConfig::named("scan") };
        let scan = Database::start(ANY_LOOPBACK_PORT, scan)?;
        let site = Self {
            east1a: start("east1a")?,
            east1b: start("east1b")?,
            _west1a: west1a,
            scan,
            states: TempDir::new()?,
        };
        site.make_primary("east1")?;
        site.make_standby("west1", 0)?;
        Ok(site)
    }

    pub fn make_primary(&self, database: &str) -> anyhow::Result<()> {
        self.set(database, &json!({"role": "PRIMARY", "open_mode": "READ WRITE"}))
    }

    pub fn make_standby(&self, database: &str, lag: u32) -> anyhow::Result<()> {
        self.set(
            database,
            &json!({"role": "PHYSICAL STANDBY", "open_mode": "READ ONLY WITH APPLY", "lag": lag}),
        )
    }

    fn set(&self, database: &str, state: &serde_json::Value) -> anyhow::Result<()> {
        let draft = self.state_file("draft");
        fs::write(&draft, state.to_string())?;
        Ok(fs::rename(draft, self.state_file(database))?)
    }

    fn state_file(&self, database: &str) -> PathBuf {
        self.states.path().join(database)
    }

    pub fn config(&self) -> String {
        let [east1a, east1b, scan] =
            [&self.east1a, &self.east1b, &self.scan].map(Database::address);
        let [east1, west1] =
            ["east1", "west1"].map(|name| json!(self.state_file(name).to_string_lossy()));
        format!(
            r#"
ramp = "1s"
lag_recovery = "1s"

[[listener]]
address = "{ANY_LOOPBACK_PORT}"

[database.east1]
role = "primary"
instances = {{ east1a = "{east1a}", east1b = "{east1b}" }}
probe = {{ command = ["cat", {east1}] }}

[database.west1]
role = "physical_standby"
instances = {{ west1a = "{scan}" }}
probe = {{ command = ["cat", {west1}] }}

[service.sales]
role = "primary"

[service.sales_ro]
role = "physical_standby"
lag = "15s"
failover_primary = true
"#
        )
    }
}
