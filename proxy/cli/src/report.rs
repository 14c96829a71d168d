//! Text for people.

use std::time::Duration;

use comfy_table::{Table, presets};
use tnsgate_control::{Status, Traffic};
use tnsgate_routing::Config;

pub fn contents(config: &Config) -> String {
    let instances = config.databases.iter().map(|database| database.instances.len()).sum();
    let counts = [
        (config.listeners.len(), "listener"),
        (config.databases.len(), "database"),
        (instances, "instance"),
        (config.services.len(), "service"),
    ];
    counts.map(|(count, noun)| counted(count, noun)).join(", ")
}

pub fn summary(status: &Status) -> String {
    let listeners: Vec<_> = status.listeners.iter().map(ToString::to_string).collect();
    format!(
        "listening on {} with {}, io {}, fast path {}",
        listeners.join(", "),
        counted(status.workers, "worker"),
        status.io,
        status.fast_path
    )
}

pub fn status(status: &Status) -> String {
    let Traffic { handshakes, sessions, bytes, connections } = status.traffic;
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
    let mut instances = Table::new();
    instances
        .load_preset(presets::NOTHING)
        .set_header(["DATABASE", "INSTANCE", "ADDRESS", "ROLE", "STATE", "SESSIONS"]);
    for instance in &status.instances {
        let state = if instance.up { "up" } else { "down" };
        instances.add_row([
            &instance.database,
            &instance.name,
            &instance.address,
            &instance.role,
            state,
            &instance.sessions.to_string(),
        ]);
    }
    instances.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    [
        format!(
            "tnsgate {}, pid {}, up {uptime}, table version {}",
            status.version, status.pid, status.table_version
        ),
        summary(status)
            + &status
                .reload_error
                .as_ref()
                .map(|error| format!("\nthe latest reload FAILED: {error}"))
                .unwrap_or_default(),
        format!(
            "sessions     {} in user space, {} on sockmap, {handshakes} connecting",
            sessions.user, sessions.sockmap
        ),
        format!(
            "bytes        {} through user space, {} through sockmap",
            bytes.user, bytes.sockmap
        ),
        format!(
            "connections  {} relayed, {} redirected, {} refused, {} pings, {} dropped",
            connections.relayed,
            connections.redirected,
            connections.refused,
            connections.pings,
            connections.dropped
        ),
        format!("log          {} lines dropped\n", status.log_lines_dropped),
        instances.trim_fmt(),
    ]
    .join("\n")
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
