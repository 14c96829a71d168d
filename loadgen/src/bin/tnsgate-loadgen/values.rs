//! Parsers for the values of flags.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bytesize::ByteSize;
use tnsgate_loadgen::{MAX_MESSAGE, MIN_MESSAGE};

pub const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let mut found = text.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}

/// Plain seconds, or a time with units.
pub fn duration(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|error| error.to_string()),
    }
}

pub fn message_size(text: &str) -> Result<u32, String> {
    u32::try_from(text.parse::<ByteSize>()?.as_u64())
        .ok()
        .filter(|size| (MIN_MESSAGE..=MAX_MESSAGE).contains(size))
        .ok_or_else(|| format!("a message has {MIN_MESSAGE} to {MAX_MESSAGE} bytes"))
}
