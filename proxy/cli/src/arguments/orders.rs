//! GDSCTL's verbs, and the order that each stands for.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use tnsgate_routing::config::StopOption;
use tnsgate_routing::order::{Order, Scope, Verb};

use super::ScopeFlags;

const MAX_DRAIN_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Subcommand)]
pub enum OrderCommand {
    /// Start a service, or end a drain
    #[command(subcommand)]
    Start(Noun<Start>),
    /// Refuse new connections to a service; open sessions stay unless told otherwise
    #[command(subcommand)]
    Stop(Noun<Stop>),
    /// Move a service to another database or instance
    #[command(subcommand)]
    Relocate(Noun<Relocate>),
    /// Let a disabled service run again
    #[command(subcommand)]
    Enable(Noun<Target>),
    /// Keep a stopped service from being started, by a failover too
    #[command(subcommand)]
    Disable(Noun<Target>),
    /// Stop every service of a database or instance; `start service --database D` ends it
    Drain {
        #[command(flatten)]
        scope: ScopeFlags,
        #[command(flatten)]
        drain: DrainFlags,
    },
}

#[derive(Subcommand)]
pub enum Noun<Flags: Args> {
    /// The service, and where
    Service(Flags),
}

#[derive(Args)]
pub struct Target {
    /// The service; start and stop may leave it out, to mean all of a database's or instance's
    name: Option<String>,
    /// GDSCTL's way to give NAME
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    service: Option<String>,
    /// GDSCTL needs it, but here a service's name is unique over all pools
    #[arg(long = "gdspool", hide = true)]
    _pool: Option<String>,
    #[command(flatten)]
    scope: ScopeFlags,
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    target: Target,
    /// Admit clients to a GoldenGate target without waiting for it to catch up
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub struct Stop {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    drain: DrainFlags,
}

#[derive(Args)]
#[command(
    mut_arg("database", |flag| flag.help("The source if the service runs there, else the target")),
    mut_arg("instance", |flag| flag.help("The same, for an instance"))
)]
pub struct Relocate {
    #[command(flatten)]
    target: Target,
    /// The database to leave
    #[arg(long, alias = "old_db", value_name = "DATABASE", conflicts_with = "database")]
    old_db: Option<String>,
    /// The instance to leave
    #[arg(long, alias = "old_instance", value_name = "INSTANCE", conflicts_with = "instance")]
    old_instance: Option<String>,
    /// The database to move to [default with --new-instance: the same one]
    #[arg(long, alias = "new_db", value_name = "DATABASE")]
    new_db: Option<String>,
    /// The instance to move to
    #[arg(long, alias = "new_instance", value_name = "INSTANCE")]
    new_instance: Option<String>,
    #[command(flatten)]
    drain: DrainFlags,
}

#[derive(Args)]
pub struct DrainFlags {
    /// Cut the open sessions: at once, or after --drain-timeout if that is given
    #[arg(long)]
    force: bool,
    /// How long sessions have to end: seconds, or like 90s or 2m [default: the service's]
    #[arg(long, alias = "drain_timeout", value_name = "TIME", value_parser = drain_timeout)]
    drain_timeout: Option<Duration>,
    /// What becomes of them then: `none` leaves, `immediate` cuts [default: the service's]
    #[arg(long, alias = "stop_option", value_name = "OPTION", value_parser = stop_option)]
    stop_option: Option<StopOption>,
    /// Show the count of open sessions as it falls, and succeed only when none is left
    #[arg(long)]
    wait: bool,
}

impl OrderCommand {
    /// With whether to wait for its drain.
    pub fn into_order(self) -> Result<(Order, bool)> {
        match self {
            Self::Start(Noun::Service(Start { target, force })) => {
                Ok((Order { force, ..target.order(Verb::Start)? }, false))
            }
            Self::Stop(Noun::Service(Stop { target, drain })) => {
                drain.apply(target.order(Verb::Stop)?)
            }
            Self::Relocate(Noun::Service(relocate)) => relocate.into_order(),
            Self::Enable(Noun::Service(target)) => Ok((target.order(Verb::Enable)?, false)),
            Self::Disable(Noun::Service(target)) => Ok((target.order(Verb::Disable)?, false)),
            Self::Drain { scope, drain } => {
                let scope = Scope::from(scope);
                ensure!(scope != Scope::default(), "say what to drain: --database or --instance");
                drain.apply(Order::new(Verb::Stop, None, scope))
            }
        }
    }
}

impl Target {
    fn order(self, verb: Verb) -> Result<Order> {
        let (service, scope) = (self.name.or(self.service), Scope::from(self.scope));
        if service.is_none() {
            ensure!(matches!(verb, Verb::Start | Verb::Stop), "name the service");
            ensure!(
                scope != Scope::default(),
                "name a service, or give --database or --instance to mean all of its services"
            );
        }
        Ok(Order::new(verb, service.as_deref(), scope))
    }
}

impl Relocate {
    fn into_order(self) -> Result<(Order, bool)> {
        let Self { mut target, old_db, old_instance, new_db, new_instance, drain } = self;
        let names_target = new_db.is_some() || new_instance.is_some();
        // Alone, a scope may be taken for the target, which `--old-db` must never be.
        ensure!(
            names_target || (old_db.is_none() && old_instance.is_none()),
            "say where to: --new-db or --new-instance"
        );
        let own = &mut target.scope;
        own.database = own.database.take().or(old_db);
        own.instance = own.instance.take().or(old_instance);
        (own.database.as_ref().or(own.instance.as_ref()))
            .context("say from where: --old-db or --old-instance")?;
        let database = new_db.or(own.database.clone().filter(|_| names_target));
        drain.apply(target.order(Verb::Relocate(Scope { database, instance: new_instance }))?)
    }
}

impl DrainFlags {
    fn apply(self, order: Order) -> Result<(Order, bool)> {
        let Self { mut force, drain_timeout, mut stop_option, wait } = self;
        ensure!(
            !(force && stop_option == Some(StopOption::None)),
            "--force cuts the sessions and --stop-option none keeps them; give only one"
        );
        // Whoever gives sessions time to end does not expect them to be cut at once.
        if force && drain_timeout.is_some_and(|timeout| !timeout.is_zero()) {
            (force, stop_option) = (false, Some(StopOption::Immediate));
        }
        Ok((Order { force, drain_timeout, stop_option, ..order }, wait))
    }
}

fn drain_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout =
        text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    match timeout {
        Ok(timeout) if timeout <= MAX_DRAIN_TIMEOUT => Ok(timeout),
        Ok(_) => Err("it is more than a year"),
        Err(_) => Err("expected seconds, or a time like 90s or 2m"),
    }
}

fn stop_option(text: &str) -> Result<StopOption, String> {
    if text.eq_ignore_ascii_case("transactional") {
        return Err("a proxy cannot see transactions; use `immediate` with a --drain-timeout \
                    long enough for them to end"
            .into());
    }
    text.parse()
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::arguments::{Arguments, Command, with_two_dashes};

    fn read(line: &str) -> Result<(Order, bool), String> {
        let words = std::iter::once("tnsgate").chain(line.split(' '));
        let arguments = Arguments::try_parse_from(words.map(|word| with_two_dashes(word.into())));
        match arguments.map_err(|error| error.to_string())?.command {
            Command::Order(command) => command.into_order().map_err(|error| error.to_string()),
            _ => Err("not an order".into()),
        }
    }

    #[test]
    fn no_two_flags_clash() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn each_spelling_gives_the_same_stop() {
        let order = Order {
            drain_timeout: Some(Duration::from_secs(120)),
            stop_option: Some(StopOption::Immediate),
            ..Order::new(Verb::Stop, Some("s"), Scope::database("d"))
        };
        for line in [
            "stop service s --database d --drain-timeout 2m --stop-option immediate --wait -c f",
            "stop service --service s --database d --drain_timeout 120s --force --wait",
            "stop service -service s -database d -drain_timeout 120 -stop_option IMMEDIATE -wait",
        ] {
            assert_eq!(read(line), Ok((order.clone(), true)), "{line}");
        }
    }

    #[test]
    fn verbs_become_orders() {
        let (d, i) = (|| Scope::database("d"), || Scope::instance("d", "i"));
        let of = |verb, scope| Order::new(verb, Some("s"), scope);
        let forced = |order| Order { force: true, ..order };
        for (line, order) in [
            ("drain --database d --instance i", Order::new(Verb::Stop, None, i())),
            ("stop service --database d -force", forced(Order::new(Verb::Stop, None, d()))),
            ("start service --database d", Order::new(Verb::Start, None, d())),
            ("start service s --force", forced(of(Verb::Start, Scope::default()))),
            ("enable service s --database d", of(Verb::Enable, d())),
            ("disable service s --database d --instance i", of(Verb::Disable, i())),
            (
                "relocate service s -old_db d -new_db e",
                of(Verb::Relocate(Scope::database("e")), d()),
            ),
            ("relocate service s --database d", of(Verb::Relocate(Scope::default()), d())),
            (
                "relocate service s --database d --old-instance i --new-instance j",
                of(Verb::Relocate(Scope::instance("d", "j")), i()),
            ),
        ] {
            assert_eq!(read(line), Ok((order, false)), "{line}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (line, message) in [
            ("stop service", "name a service, or give --database"),
            ("drain", "say what to drain"),
            ("disable service --database d", "name the service"),
            ("stop service s --service t", "cannot be used with"),
            ("stop service s --stop-option TRANSACTIONAL", "cannot see transactions"),
            ("stop service s --stop-option imediate", "did you mean `immediate`"),
            ("stop service s --stop-option none --force", "give only one"),
            ("stop service s --drain-timeout soon", "expected seconds"),
            ("stop service s --drain-timeout 18446744073709551615", "more than a year"),
            ("start service s --wait", "unexpected argument"),
            ("enable service s --force", "unexpected argument"),
            ("relocate service s --old-db d", "say where to"),
            ("relocate service s --new-db d", "say from where"),
        ] {
            let error = read(line).expect_err(line);
            assert!(error.contains(message), "{line}: {error}");
        }
    }
}
