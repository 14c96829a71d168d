//! One end of a session, writing and checking a stream in which every position has its own bytes.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result, ensure};

const BLOCK: u64 = 256 << 10;

/// Each direction has its own thread at most, so `written` and `read` have one writer each.
pub struct End {
    pub socket: TcpStream,
    /// Of what this end writes; the other end's is its complement.
    seed: u64,
    written: AtomicU64,
    read: AtomicU64,
}

impl End {
    pub fn pair(client: TcpStream, server: TcpStream) -> (Self, Self) {
        let seed = client.local_addr().map_or(0, |address| address.port().into());
        let end = |socket, seed| Self { socket, seed, written: 0.into(), read: 0.into() };
        (end(client, seed), end(server, !seed))
    }

    pub fn written(&self) -> u64 {
        self.written.load(SeqCst)
    }

    pub fn read(&self) -> u64 {
        self.read.load(SeqCst)
    }

    pub fn write(&self, len: u64) -> io::Result<()> {
        let end = self.written() + len;
        while self.written() < end {
            let bytes = pattern(self.seed, self.written()..end.min(self.written() + BLOCK));
            self.written.fetch_add(uninterrupted(|| (&self.socket).write(&bytes))? as u64, SeqCst);
        }
        Ok(())
    }

    /// One read of up to `most` bytes, checked; 0 is the end of the stream.
    pub fn read_some(&self, most: u64) -> Result<u64> {
        let mut bytes = vec![0; most.min(BLOCK) as usize];
        let at = self.read();
        let len = uninterrupted(|| (&self.socket).read(&mut bytes))
            .with_context(|| format!("at byte {at}"))?;
        let expected = pattern(!self.seed, at..at + len as u64);
        ensure!(bytes[..len] == expected, "wrong bytes among the {len} after byte {at}");
        self.read.store(at + len as u64, SeqCst);
        Ok(len as u64)
    }

    pub fn expect(&self, len: u64) -> Result<()> {
        let end = self.read() + len;
        while self.read() < end {
            ensure!(
                self.read_some(end - self.read())? > 0,
                "the stream ends at {} of {end}",
                self.read()
            );
        }
        Ok(())
    }

    pub fn expect_end(&self) -> Result<()> {
        ensure!(self.read_some(1)? == 0, "the stream goes on past its end");
        Ok(())
    }

    /// Whatever comes first must be right, and a clean end is wrong.
    pub fn expect_reset(&self) -> Result<()> {
        loop {
            match self.read_some(BLOCK) {
                Ok(len) => ensure!(len > 0, "a failure looks like a clean end"),
                Err(error)
                    if error
                        .downcast_ref::<io::Error>()
                        .is_some_and(|error| error.kind() == io::ErrorKind::ConnectionReset) =>
                {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// A call with a time limit is not restarted after a signal, such as a child's exit.
fn uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

fn pattern(seed: u64, range: Range<u64>) -> Vec<u8> {
    let words = range.start / 8..range.end.div_ceil(8);
    let mut bytes = vec![0; (words.end - words.start) as usize * 8];
    for (word, index) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *word = (index ^ seed.rotate_left(40)).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
    }
    bytes.drain(..(range.start % 8) as usize);
    bytes.truncate((range.end - range.start) as usize);
    bytes
}

/// Runs both at once.
pub fn together(
    one: impl FnOnce() -> Result<()> + Send,
    other: impl FnOnce() -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let one = scope.spawn(one);
        let other = other();
        // The reader's complaint first: a writer fails only because its reader gave up.
        other.and(one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub fn transfer(from: &End, to: &End, len: u64) -> Result<()> {
    if len < 8192 {
        from.write(len)?;
        return to.expect(len);
    }
    together(|| Ok(from.write(len)?), || to.expect(len))
}
