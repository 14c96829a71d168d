//! The seam on tokio-uring. Its own operations cannot be cancelled, so these are raw entries.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use io_uring::types::{CancelBuilder, Fd};
use io_uring::{cqueue, opcode, squeue};
use socket2::{Domain, Socket, Type};
use tnsgate_loader::tcp;
use tokio_uring::{InFlightOneshot, OneshotOutputTransform, UnsubmittedOneshot};

use super::{Appetite, Chunk, Link};

/// Up to here a send joins the next batch. Above it, copying costs more than the call.
const MAX_BATCHED: usize = 32 << 10;
const SUBMISSION_ENTRIES: u32 = 1024;
const COMPLETION_ENTRIES: u32 = 8192;

pub struct UringLink {
    /// Operations share it, so the descriptor stays open for as long as an entry names it.
    socket: Rc<Socket>,
    receiving: RefCell<Option<Operation>>,
    /// Received but not yet returned.
    held: Cell<Option<io::Result<Chunk>>>,
    sending: RefCell<Option<Operation>>,
    send_error: Cell<Option<i32>>,
}

type Operation = InFlightOneshot<(Rc<Socket>, Chunk), Completion>;

struct Completion;

impl OneshotOutputTransform for Completion {
    /// A length, or an error number.
    type Output = (Result<usize, i32>, Chunk);
    type StoredData = (Rc<Socket>, Chunk);

    fn transform_oneshot_output(
        self,
        (_, chunk): Self::StoredData,
        entry: cqueue::Entry,
    ) -> Self::Output {
        (usize::try_from(entry.result()).map_err(|_| -entry.result()), chunk)
    }
}

impl UringLink {
    fn fd(&self) -> Fd {
        Fd(self.socket.as_raw_fd())
    }

    /// The runtime keeps `chunk` until the kernel is done with it, even if the operation is dropped.
    fn submit(&self, entry: squeue::Entry, chunk: Chunk) -> Operation {
        UnsubmittedOneshot::new((self.socket.clone(), chunk), Completion, entry).submit()
    }

    fn submit_recv(&self) -> Operation {
        let mut chunk = Chunk::head();
        let room = chunk.bytes.capacity() as u32;
        self.submit(opcode::Recv::new(self.fd(), chunk.bytes.as_mut_ptr(), room).build(), chunk)
    }

    fn submit_send(&self, chunk: Chunk) -> Operation {
        let chunk = chunk.compact();
        let send = opcode::Send::new(self.fd(), chunk.as_ptr(), chunk.len() as u32);
        self.submit(send.flags(libc::MSG_NOSIGNAL).build(), chunk)
    }

    /// Cancels one operation on the socket. The runtime hides the ids that would say which.
    fn cancel(&self) -> Operation {
        self.submit(
            opcode::AsyncCancel2::new(CancelBuilder::fd(self.fd())).build(),
            Chunk::default(),
        )
    }

    /// Ends the read in flight, if any. `None` if it brought nothing.
    #[expect(unsafe_code, reason = "the kernel fills the buffer")]
    fn poll_received(&self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Chunk>>> {
        let mut receiving = self.receiving.borrow_mut();
        let Some(operation) = receiving.as_mut() else { return Poll::Ready(None) };
        let (result, mut chunk) = ready!(Pin::new(operation).poll(cx));
        *receiving = None;
        Poll::Ready(match result {
            Ok(len) => {
                // SAFETY: the kernel has written that many bytes, no more than the capacity.
                unsafe { chunk.bytes.set_len(len) };
                Some(Ok(chunk))
            }
            // EPERM: it woke during the moment that `Origin::of` had the socket in repair mode.
            Err(libc::ECANCELED | libc::EAGAIN | libc::EINTR | libc::EPERM) => None,
            Err(code) => Some(Err(io::Error::from_raw_os_error(code))),
        })
    }

    /// A waiting read holds only a small buffer, so a longer message is finished with a direct call.
    fn with_the_rest(&self, start: Chunk) -> Chunk {
        let mut chunk = Chunk::large();
        chunk.bytes.extend_from_slice(&start);
        // A socket reports its error once, and then looks cleanly closed.
        if let Err(error) = chunk.recv_from(&self.socket)
            && error.kind() != io::ErrorKind::WouldBlock
        {
            self.held.set(Some(Err(error)));
        }
        chunk
    }
}

impl Link for UringLink {
    fn run(task: impl Future<Output = ()>) -> io::Result<()> {
        let mut ring = tokio_uring::uring_builder();
        // Cooperative task work came in Linux 5.19, as did cancelling by descriptor.
        ring.setup_cqsize(COMPLETION_ENTRIES).setup_coop_taskrun();
        let runtime = tokio_uring::Runtime::new(
            tokio_uring::builder().entries(SUBMISSION_ENTRIES).uring_builder(&ring),
        )?;
        runtime.block_on(async {
            match Self::new(Socket::new(Domain::UNIX, Type::STREAM, None)?).cancel().await {
                (Err(code), _) if code != libc::ENOENT => {
                    return Err(io::Error::from_raw_os_error(code));
                }
                _ => task.await,
            }
            Ok(())
        })
    }

    async fn take_turn() {
        // Not a yield: the runtime submits only when no task can run.
        let _ = tokio_uring::no_op().await;
    }

    fn new(socket: Socket) -> Self {
        Self {
            socket: socket.into(),
            receiving: None.into(),
            held: None.into(),
            sending: None.into(),
            send_error: None.into(),
        }
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    fn poll_recv(&self, cx: &mut Context<'_>, appetite: Appetite) -> Poll<io::Result<Chunk>> {
        loop {
            let received = match self.held.take() {
                None => ready!(self.poll_received(cx)),
                held => held,
            };
            match received {
                Some(Ok(chunk)) if appetite == Appetite::All && chunk.is_full() => {
                    return Poll::Ready(Ok(self.with_the_rest(chunk)));
                }
                Some(received) => return Poll::Ready(received),
                None => *self.receiving.borrow_mut() = Some(self.submit_recv()),
            }
        }
    }

    fn start_send(&self, mut chunk: Chunk) {
        let done =
            if chunk.len() > MAX_BATCHED { chunk.send_to(&self.socket, 0) } else { Ok(false) };
        match done {
            Ok(true) => {}
            Ok(false) => *self.sending.borrow_mut() = Some(self.submit_send(chunk)),
            Err(error) => self.send_error.set(error.raw_os_error()),
        }
    }

    fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut sending = self.sending.borrow_mut();
        while let Some(operation) = sending.as_mut() {
            let (result, mut chunk) = ready!(Pin::new(operation).poll(cx));
            *sending = match result {
                Ok(len) if chunk.advance(len) => None,
                Ok(_) | Err(libc::EAGAIN | libc::EINTR) => Some(self.submit_send(chunk)),
                Err(code) => {
                    self.send_error.set(Some(code));
                    None
                }
            };
        }
        Poll::Ready(
            self.send_error.get().map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code))),
        )
    }

    fn is_sending(&self) -> bool {
        self.sending.borrow().is_some()
    }

    async fn quiesce(&self) -> bool {
        let mut received = self.held.take();
        if self.receiving.borrow().is_some() {
            // The cancellation might hit the send instead.
            if self.is_sending() {
                return false;
            }
            drop(self.cancel());
            received = poll_fn(|cx| self.poll_received(cx)).await;
        }
        let quiet = received.is_none();
        self.held.set(received);
        quiet
    }
}

impl Drop for UringLink {
    fn drop(&mut self) {
        // Left alone, an operation would keep the socket open until its peer acts.
        if self.receiving.get_mut().is_some() || self.sending.get_mut().is_some() {
            tcp::reset(&self.socket);
        }
    }
}
