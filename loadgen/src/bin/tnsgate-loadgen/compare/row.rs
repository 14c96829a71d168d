//! The workloads that are compared.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};
use tnsgate_loadgen::{Pattern, Target, Workload};

/// Long enough for every proxy to give back its buffers, and for tnsgate to hand sessions off.
const IDLE_SILENCE: Duration = Duration::from_millis(3500);
const CONNECTS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
pub enum Row {
    /// 128 B round trips, 1 session
    #[value(name = "128x1")]
    #[serde(rename = "128x1")]
    SmallAlone,
    /// 128 B round trips, 64 sessions
    #[value(name = "128x64")]
    #[serde(rename = "128x64")]
    Small,
    /// 8 KiB replies, 64 sessions
    #[value(name = "8k")]
    #[serde(rename = "8k")]
    Medium,
    /// 256 KiB replies, 4 sessions
    #[value(name = "256k")]
    #[serde(rename = "256k")]
    Large,
    /// Connect, one exchange, close
    #[serde(rename = "connect")]
    Connect,
    /// Memory for each idle session
    #[serde(rename = "idle")]
    Idle,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Sizing {
    #[serde(rename = "seconds", serialize_with = "as_seconds")]
    pub window: Duration,
    #[serde(rename = "warmup_seconds", serialize_with = "as_seconds")]
    pub warmup: Duration,
    pub idle_sessions: usize,
}

impl Row {
    pub fn workload(self, target: Target, sizing: Sizing) -> Workload {
        let (pattern, sessions, reply_bytes) = match self {
            Self::SmallAlone => (Pattern::ClosedLoop, 1, 128),
            Self::Small => (Pattern::ClosedLoop, 64, 128),
            Self::Medium => (Pattern::ClosedLoop, 64, 8 << 10),
            Self::Large => (Pattern::ClosedLoop, 4, 256 << 10),
            Self::Connect => (Pattern::Storm, CONNECTS_AT_ONCE, 128),
            Self::Idle => return Workload::idle(target, sizing.idle_sessions, IDLE_SILENCE),
        };
        let warmup = sizing.warmup;
        Workload { pattern, reply_bytes, warmup, ..Workload::oltp(target, sessions, sizing.window) }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SmallAlone => "128 B round trips, 1 session",
            Self::Small => "128 B round trips, 64 sessions",
            Self::Medium => "8 KiB replies, 64 sessions",
            Self::Large => "256 KiB replies, 4 sessions",
            Self::Connect => "connect, one exchange, close",
            Self::Idle => "idle sessions",
        })
    }
}

fn as_seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
