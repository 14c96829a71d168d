//! Bytes on their way from one socket to another.

use std::cell::RefCell;
use std::ops::Deref;
use std::{io, mem};

use socket2::Socket;

/// Large buffers are lent only while they hold data, so the same few stay in the cache.
const LARGE: usize = 256 << 10;

const MAX_SPARE: usize = 16;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug, Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    sent: usize,
}

impl Chunk {
    pub(super) fn large() -> Self {
        SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(LARGE)).into()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() == self.bytes.capacity()
    }

    /// Appends what the socket has now.
    #[expect(unsafe_code, reason = "the kernel fills the buffer")]
    pub(super) fn recv_from(&mut self, socket: &Socket) -> io::Result<()> {
        let len = socket.recv(self.bytes.spare_capacity_mut())?;
        // SAFETY: the kernel has written that many bytes of the spare capacity.
        unsafe { self.bytes.set_len(self.bytes.len() + len) };
        Ok(())
    }

    /// Sends what the socket takes now; says whether that was all.
    pub(super) fn send_to(&mut self, socket: &Socket) -> io::Result<bool> {
        let sent = socket.send_with_flags(self, libc::MSG_NOSIGNAL);
        self.note_sent(sent)
    }

    /// Says whether all is now sent.
    pub(super) fn note_sent(&mut self, sent: io::Result<usize>) -> io::Result<bool> {
        match sent {
            Ok(len) => {
                self.sent += len;
                Ok(self.is_empty())
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// For a wait of unknown length: a few bytes should not keep a large buffer.
    pub(super) fn compact(self) -> Self {
        if self.len() < self.bytes.capacity() / 4 { self.to_vec().into() } else { self }
    }
}

impl From<Vec<u8>> for Chunk {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, sent: 0 }
    }
}

/// The bytes not yet sent.
impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if self.bytes.capacity() == LARGE {
            self.bytes.clear();
            SPARE.with_borrow_mut(|spare| {
                if spare.len() < MAX_SPARE {
                    spare.push(mem::take(&mut self.bytes));
                }
            });
        }
    }
}
