//! Watches databases, places services and feeds the proxy its routing tables.
#![forbid(unsafe_code)]

pub mod probe;
pub mod program;
