//! The I/O seam. Session logic is written once, above [`Link`]; io_uring and epoll are below it.

mod chunk;
mod epoll;
mod uring;
mod watch;

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use socket2::Socket;

pub use chunk::Chunk;
pub use epoll::EpollLink;
pub use uring::UringLink;
pub use watch::watch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Appetite {
    /// All that is there, up to a large buffer.
    All,
    /// A few bytes. If they fill the chunk, the caller takes the rest from the socket itself.
    Head,
}

/// A non-blocking TCP socket, used by one task. What is in flight belongs to the link and not to
/// a future, so dropping a future loses nothing.
pub trait Link: Sized + 'static {
    /// Runs a thread's event loop until the task ends, or says why this kernel cannot.
    fn run(task: impl Future<Output = ()>) -> io::Result<()>;

    /// Lets other tasks run, and the event loop turn once.
    async fn take_turn();

    fn new(socket: Socket) -> Self;

    fn socket(&self) -> &Socket;

    /// An empty chunk is the end of the stream. Urgent bytes are left out.
    fn poll_recv(&self, cx: &mut Context<'_>, appetite: Appetite) -> Poll<io::Result<Chunk>>;

    /// Only when flushed. Any chunk, an empty one too, waits for the connection to be made.
    fn start_send(&self, chunk: Chunk);

    /// Ready once the kernel has all that was sent. An error is repeated on every call.
    fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Whether a flush is still due.
    fn is_sending(&self) -> bool;

    /// Stops reading, and being woken by data, until the next `poll_recv`. False if it cannot now,
    /// or if something was received first, which `poll_recv` then returns.
    async fn quiesce(&self) -> bool;

    async fn flush(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_flush(cx)).await
    }

    async fn send(&self, bytes: impl Into<Vec<u8>>) -> io::Result<()> {
        self.flush().await?;
        self.start_send(bytes.into().into());
        self.flush().await
    }

    /// Appends to `input`; the end of the stream is an error. Meanwhile it keeps sending.
    async fn recv_into(&self, input: &mut bytes::BytesMut) -> io::Result<()> {
        let chunk = poll_fn(|cx| {
            let _ = self.poll_flush(cx)?;
            self.poll_recv(cx, Appetite::All)
        });
        let chunk = chunk.await?;
        input.extend_from_slice(&chunk);
        if chunk.is_empty() {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed the connection"))
        } else {
            Ok(())
        }
    }
}
