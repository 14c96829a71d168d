//! Watches databases, places services and feeds the proxy its routing tables.
#![forbid(unsafe_code)]

mod agent;
mod callers;
mod feeder;
mod launcher;
pub mod probe;
pub mod program;
mod serve;

pub use serve::serve;
