//! A proxy on loopback, on either side of the I/O seam.
#![allow(dead_code, reason = "each suite uses a part")]

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::LazyLock;

use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tnsgate_loadgen::Proxy;

use crate::support::{TNSGATE, eventually, skip_unless};

pub const ANY_PORT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
pub const LISTENER: &str = "[[listener]]\naddress = '127.0.0.1:0'";

/// The file's `io`.
pub type Io = &'static str;

/// Makes a test for each `io` of each `fn(Io)`, or of each `fn(Io, ARGUMENT)`.
macro_rules! on_each_io {
    ($($test:ident),+ $(,)?) => { on_each_io!(@both [] $($test),+); };
    ($argument:expr; $($test:ident),+ $(,)?) => { on_each_io!(@both [$argument] $($test),+); };
    (@both $argument:tt $($test:ident),+) => {
        mod uring { $(on_each_io!(@one "uring" $argument $test);)+ }
        mod epoll { $(on_each_io!(@one "epoll" $argument $test);)+ }
    };
    (@one $io:literal [$($argument:expr)?] $test:ident) => {
        #[test]
        fn $test() {
            if !crate::gate::skip_unless_usable($io) {
                super::$test($io $(, $argument)?);
            }
        }
    };
}

pub fn skip_unless_usable(io: Io) -> bool {
    static BEST: LazyLock<Value> = LazyLock::new(|| {
        start("auto", &sales("", &[&DeadPort::new().address])).status().unwrap()["io"].take()
    });
    skip_unless(io == "epoll" || *BEST == io, "io_uring")
}

/// `text` with two workers, no fast path and a first listener.
pub fn file(io: Io, text: &str) -> String {
    format!("io = '{io}'\nfast_path = 'off'\nworkers = 2\n{}", with_listener(text))
}

/// Before the first section, so that it is the first listener.
fn with_listener(text: &str) -> String {
    let (top, sections) = text.split_at(text.find("\n[").unwrap_or_default());
    format!("{top}\n{LISTENER}\n{sections}")
}

pub fn start(io: Io, text: &str) -> Proxy {
    Proxy::start(TNSGATE, &file(io, text)).unwrap()
}

/// After `top`, the instances `i1`, `i2`... of one database, and the open section of `sales`.
pub fn sales(top: &str, addresses: &[&dyn Display]) -> String {
    let instances = addresses.iter().zip(1..).map(|(address, n)| format!("i{n} = '{address}'\n"));
    format!("{top}\n[database.east.instances]\n{}[service.sales]\n", String::from_iter(instances))
}

/// The first line of the connection log with that value.
#[track_caller]
pub fn logged(proxy: &Proxy, key: &str, value: impl Into<Value>) -> Value {
    let (value, mut found) = (value.into(), None);
    eventually(&format!("the log has {key} = {value}"), || {
        found = proxy.log().unwrap().into_iter().find(|line| line[key] == value);
        found.is_some()
    });
    found.unwrap()
}

#[track_caller]
pub fn noticed(proxy: &Proxy, words: &str) {
    eventually(&format!("a notice says {words:?}"), || proxy.notices().contains(words));
}

/// Refuses connections. The kernel gives its number to nobody, but a listener may ask for it.
pub struct DeadPort {
    pub address: SocketAddr,
    _claim: Socket,
}

impl DeadPort {
    pub fn new() -> Self {
        let claim = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        claim.bind(&ANY_PORT.into()).unwrap();
        claim.set_reuse_address(true).unwrap();
        Self { address: claim.local_addr().unwrap().as_socket().unwrap(), _claim: claim }
    }
}
