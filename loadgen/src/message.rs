//! The header of a request or reply: an Oracle Net DATA packet with a four-byte length.

use anyhow::ensure;
use bytes::{Buf, BufMut};

use crate::Failure;

pub const HEADER_LEN: usize = 56;
/// The payload is seeded by the header, so a few bytes of it are needed to vouch for the header.
pub const MIN_MESSAGE: u32 = 64;
pub const MAX_MESSAGE: u32 = 1 << 30;
/// Packet type DATA, then flags, checksum and data flags.
const DATA_PACKET: [u8; 6] = [6, 0, 0, 0, 0, 0];
const NAME_LEN: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unverified = 0,
    Verified = 1,
    /// The database's last word after a request that arrived damaged.
    Complaint = 2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// Of the whole packet.
    pub len: u32,
    pub kind: Kind,
    /// Zero in a reply.
    pub reply_len: u32,
    pub session: u32,
    pub sequence: u32,
    /// Every reply has it, so learning it costs no round trip.
    pub database: Name,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Name([u8; NAME_LEN]);

impl Name {
    pub fn new(name: &str) -> anyhow::Result<Self> {
        ensure!((1..=NAME_LEN).contains(&name.len()), "a database name has 1 to {NAME_LEN} bytes");
        let mut padded = [0; NAME_LEN];
        padded[..name.len()].copy_from_slice(name.as_bytes());
        Ok(Self(padded))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or("?").trim_end_matches('\0')
    }
}

pub fn is_valid_len(len: u32) -> bool {
    (MIN_MESSAGE..=MAX_MESSAGE).contains(&len)
}

impl Header {
    pub fn encode(&self) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        let mut out = &mut bytes[..];
        out.put_u32(self.len);
        out.put_slice(&DATA_PACKET);
        out.put_u16(self.kind as u16);
        out.put_u32(self.reply_len);
        out.put_u32(self.session);
        out.put_u32(self.sequence);
        out.put_slice(&self.database.0);
        bytes
    }

    pub fn decode(bytes: &[u8; HEADER_LEN]) -> Result<Self, Failure> {
        let mut input = &bytes[..];
        let len = input.get_u32();
        let mut input = input
            .strip_prefix(&DATA_PACKET)
            .filter(|_| is_valid_len(len))
            .ok_or(Failure::Mismatch)?;
        let kind = match input.get_u16() {
            0 => Kind::Unverified,
            1 => Kind::Verified,
            2 => Kind::Complaint,
            _ => return Err(Failure::Mismatch),
        };
        let [reply_len, session, sequence] = [(); 3].map(|()| input.get_u32());
        let mut database = Name::default();
        input.copy_to_slice(&mut database.0);
        Ok(Self { len, kind, reply_len, session, sequence, database })
    }
}
