//! What the proxy and the agent both need.
#![forbid(unsafe_code)]

pub mod file;
mod log;
pub mod ping;
pub mod resolve;

pub use log::Log;
