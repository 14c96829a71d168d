//! The parts of `tnsgate status --json` that say which data path is at work.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;
use tnsgate_loadgen::Proxy;

#[derive(Debug, Deserialize)]
pub struct Status {
    pub io: String,
    pub fast_path: String,
    pub sessions: ByPath,
    /// Since the start.
    pub bytes: ByPath,
}

#[derive(Debug, Deserialize)]
pub struct ByPath(BTreeMap<String, u64>);

impl Status {
    pub fn of(proxy: &Proxy) -> anyhow::Result<Self> {
        Self::parse(&proxy.status()?)
    }

    pub fn parse(status: &Value) -> anyhow::Result<Self> {
        Self::deserialize(status).context("tnsgate's status has an unknown form")
    }
}

impl ByPath {
    pub fn sockmap(&self) -> u64 {
        self.0.get("sockmap").copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The paths whose count is not zero.
    pub fn used(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(path, count)| (path.as_str(), *count)).filter(|(_, count)| *count > 0)
    }
}
