//! The `demo` command: tnsgate in front of simulated databases, on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use tnsgate_loadgen::{
    Answer, Client, Database, DatabaseConfig, Event, Failure, Proxy, Report, Target, Workload,
    interrupt,
};
use tnsgate_tns::ora;

use crate::status::Status;
use crate::{say, values};

const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const SESSIONS: usize = 4;
const LOGONS: u64 = 200;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The proxy [default: the tnsgate beside this program]
    #[arg(long, value_name = "PATH")]
    tnsgate: Option<PathBuf>,
    /// How long each service is under load
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = values::duration)]
    duration: Duration,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let binary = Proxy::find_binary(self.tnsgate.as_deref())?;
        let start = |name| Database::start(ANY_LOOPBACK_PORT, DatabaseConfig::named(name));
        let (east1a, east1b, west1a) = (start("east1a")?, start("east1b")?, start("west1a")?);
        let answer = Answer::Redirect(west1a.address());
        let scan = DatabaseConfig { resend: true, answer, ..DatabaseConfig::named("scan") };
        let scan = Database::start(ANY_LOOPBACK_PORT, scan)?;
        let proxy = Proxy::start(binary, &config(&east1a, &east1b, &scan))?;

        let Status { io, fast_path, .. } = Status::of(&proxy)?;
        say(format_args!("tnsgate is on {} (io {io}, fast path {fast_path})", proxy.address()))?;
        say("  east1  primary  instances east1a and east1b")?;
        say("  west1  standby  instance west1a, behind a listener that sends RESEND and REDIRECT")?;

        say("\nEach service goes to its role, and every byte is verified:")?;
        self.show_load(&proxy, "sales", &["east1a", "east1b"])?;
        self.show_load(&proxy, "sales_ro", &["west1a"])?;
        let bytes = Status::of(&proxy)?.bytes;
        let carried =
            bytes.used().map(|(path, n)| format!("{path} {}", ByteSize(n).display().si()));
        say(format_args!("  carried so far: {}", carried.collect::<Vec<_>>().join(", ")))?;

        say("\nAn unknown service is refused:")?;
        let refusal = Client::connect(&Target::service(proxy.address(), "payroll")).err();
        let refusal = refusal.context("an unknown service was accepted")?;
        ensure!(refusal == Failure::Refused(ora::UNKNOWN_SERVICE), "payroll: {refusal}");
        say(format_args!("  payroll   {refusal}"))?;

        say("\neast1a dies, and no logon fails:")?;
        show_logons(&proxy, "before", &["east1a", "east1b"])?;
        drop(east1a);
        show_logons(&proxy, "after", &["east1b"])
    }

    fn show_load(&self, proxy: &Proxy, service: &str, allowed: &[&str]) -> anyhow::Result<()> {
        let target = Target::service(proxy.address(), service);
        let mut status = None;
        let report = Workload { verify: true, ..Workload::oltp(target, SESSIONS, self.duration) }
            .run_observed(|event| {
            if event == Event::Closed {
                status = Some(Status::of(proxy));
            }
        })?;
        check(&report, allowed)?;
        let sessions = status.context("the load never ran")??.sessions;
        let paths: Vec<_> = sessions.used().map(|(path, n)| format!("{path} x{n}")).collect();
        say(format_args!(
            "  {service:<9} {:<21} {:>7.0} round trips/s, p50 {:.0} µs, data path: {}",
            report.describe_databases(),
            report.operations_per_second,
            report.latency_us.p50,
            paths.join(", "),
        ))
    }
}

fn show_logons(proxy: &Proxy, label: &str, allowed: &[&str]) -> anyhow::Result<()> {
    let target = Target::service(proxy.address(), "sales");
    let report = Workload { verify: true, ..Workload::storm(target, LOGONS) }.run()?;
    check(&report, allowed)?;
    let (logons, failed) = (report.operations, report.failures());
    say(format_args!(
        "  {label:<9} {logons} logons, {failed} failed: {}",
        report.describe_databases()
    ))
}

fn check(report: &Report, allowed: &[&str]) -> anyhow::Result<()> {
    interrupt::check()?;
    ensure!(report.is_clean(), "the load failed: {}", report.describe_failures());
    let is_routed_right = report.databases.keys().all(|name| allowed.contains(&name.as_str()));
    ensure!(is_routed_right, "sessions went astray: {}", report.describe_databases());
    Ok(())
}

fn config(east1a: &Database, east1b: &Database, scan: &Database) -> String {
    let [east1a, east1b, scan] = [east1a, east1b, scan].map(Database::address);
    format!(
        r#"
[[listener]]
address = "{ANY_LOOPBACK_PORT}"

[database.east1]
role = "primary"
instances = {{ east1a = "{east1a}", east1b = "{east1b}" }}

[database.west1]
role = "physical_standby"
instances = {{ west1a = "{scan}" }}

[service.sales]
role = "primary"

[service.sales_ro]
role = "physical_standby"
"#
    )
}
