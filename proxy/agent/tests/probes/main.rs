//! The probes, against stand-in databases, simulated listeners and scripts.
#![allow(clippy::unwrap_used, reason = "a panic fails the test")]

#[path = "../../../../tests/support/standin.rs"]
mod standin;
#[path = "../../../../tests/support/skip.rs"]
mod support;
#[path = "../../../../tests/support/tools.rs"]
mod tools;

mod command;
mod listener;
mod logon;
mod rig;
mod views;
