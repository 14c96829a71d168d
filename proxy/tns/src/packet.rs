//! Framing before ACCEPT, where every length has two bytes.

use bytes::{Buf, BufMut, BytesMut};

pub const HEADER_LEN: usize = 8;
pub const KIND_AT: usize = 4;
pub const FLAGS_AT: usize = 5;
/// A DATA packet has two bytes of flags between its header and its payload.
const DATA_HEADER_LEN: usize = 10;

pub mod kind {
    pub const CONNECT: u8 = 1;
    pub const ACCEPT: u8 = 2;
    pub const REFUSE: u8 = 4;
    pub const REDIRECT: u8 = 5;
    pub const DATA: u8 = 6;
    pub const RESEND: u8 = 11;
}

/// The bytes are not the packet that the protocol calls for here.
#[derive(Debug, PartialEq, Eq)]
pub struct Unexpected;

pub fn u16_at(bytes: &[u8], at: usize) -> Option<usize> {
    bytes.get(at..)?.first_chunk().map(|pair| usize::from(u16::from_be_bytes(*pair)))
}

/// Clears `bits` in the byte at `at`, if the packet's version has that byte.
pub fn clear_bits(fields: &mut [u8], at: usize, bits: u8) {
    if let Some(byte) = fields.get_mut(at) {
        *byte &= !bits;
    }
}

/// The length of the first packet, once all of it is there. A wrong kind is known from the fifth
/// byte, so that a stranger is not waited for.
pub fn whole(input: &[u8], kinds: &[u8]) -> Result<Option<usize>, Unexpected> {
    let (Some(len), Some(kind)) = (u16_at(input, 0), input.get(KIND_AT)) else {
        return Ok(None);
    };
    if len < HEADER_LEN || !kinds.contains(kind) {
        return Err(Unexpected);
    }
    Ok((input.len() >= len).then_some(len))
}

/// Moves the payload of DATA packets to `text` until it has `len` bytes; says whether it has.
pub fn gather(input: &mut BytesMut, text: &mut BytesMut, len: usize) -> Result<bool, Unexpected> {
    while text.len() < len {
        let Some(packet_len) = whole(input, &[kind::DATA])? else { return Ok(false) };
        match input.get(DATA_HEADER_LEN..packet_len) {
            Some(payload) if (1..=len - text.len()).contains(&payload.len()) => text.put(payload),
            _ => return Err(Unexpected),
        }
        input.advance(packet_len);
    }
    Ok(true)
}

/// Appends a packet. Callers keep `body` within the 16-bit length.
pub fn put(out: &mut BytesMut, kind: u8, flags: u8, body: &[&[u8]]) {
    let len = HEADER_LEN + body.iter().map(|part| part.len()).sum::<usize>();
    out.reserve(len);
    out.put_u16(len as u16);
    out.put_slice(&[0, 0, kind, flags, 0, 0]);
    body.iter().for_each(|part| out.put_slice(part));
}

/// Appends `text` as DATA packets no longer than the default session data unit. The last one
/// carries `last_flags`.
pub fn put_data(out: &mut BytesMut, text: &[u8], last_flags: u16) {
    let mut pieces = text.chunks(8192 - DATA_HEADER_LEN).peekable();
    while let Some(piece) = pieces.next() {
        let flags = if pieces.peek().is_none() { last_flags } else { 0 };
        put(out, kind::DATA, 0, &[&flags.to_be_bytes(), piece]);
    }
}
