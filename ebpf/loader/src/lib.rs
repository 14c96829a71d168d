//! Loads the sockmap programs, tests that the kernel runs them right, and hands sockets to them.

mod flows;
mod lane;
mod selftest;
mod sockmap;
pub mod tcp;

pub use lane::{AdmitError, Lane};
pub use selftest::{SelfTestError, self_test};
pub use sockmap::{LoadError, Sockmap};
