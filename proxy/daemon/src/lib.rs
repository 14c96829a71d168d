//! What the proxy and the agent both need.
#![forbid(unsafe_code)]

pub mod file;
mod log;
pub mod ping;
pub mod process;
pub mod resolve;
pub mod socket;
pub mod state_dir;
pub mod store;

pub use log::Log;
