//! Loads the sockmap programs, tests that the kernel runs them right, and hands sockets to them.

mod lane;
mod selftest;
mod shared;
mod sockmap;
pub mod tcp;

pub use lane::{AdmitError, Berth, Lane};
pub use selftest::{SelfTestError, self_test};
pub use shared::SharedArray;
pub use sockmap::{LoadError, Loader, Sockmap};
pub use tnsgate_abi::Route;
