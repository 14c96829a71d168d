//! The seam between io_uring and epoll. Both learn of readiness from tokio; with a ring, the sends
//! of a turn also go to the kernel in one call.

use std::cell::Cell;
use std::io;
use std::os::fd::AsRawFd;
use std::rc::Rc;

use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use socket2::{Domain, Socket, Type};
use tokio_uring::{InFlightOneshot, OneshotOutputTransform, UnsubmittedOneshot};

use super::Chunk;

/// A batch costs an extra turn of the loop, which fewer sends do not repay.
const MIN_BATCH: u32 = 4;
const RING_ENTRIES: u32 = 1024;

thread_local! {
    static HAS_RING: Cell<bool> = const { Cell::new(false) };
    static ON_RING: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
pub enum EventLoop {
    Uring,
    Epoll,
}

impl EventLoop {
    /// Runs this thread's loop until the task ends, or says why the kernel cannot.
    pub fn run(self, task: impl Future<Output = ()>) -> io::Result<()> {
        match self {
            Self::Epoll => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                tokio::task::LocalSet::new().block_on(&runtime, task);
                Ok(())
            }
            Self::Uring => tokio_uring::Runtime::new(tokio_uring::builder().entries(RING_ENTRIES))?
                .block_on(async {
                    // A ring from before Linux 5.6 cannot send.
                    let (near, _far) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
                    send(&near.into(), vec![0].into()).await.0?;
                    HAS_RING.set(true);
                    task.await;
                    Ok(())
                }),
        }
    }
}

/// Lets other tasks run, and the loop turn once. A task that may always have work must call it.
pub async fn take_turn() {
    if has_batch() {
        // tokio-uring submits only when no task can run, so a yield would hold the batch back.
        let _ = tokio_uring::no_op().await;
    } else {
        tokio::task::yield_now().await;
    }
}

pub fn has_batch() -> bool {
    ON_RING.get() > 0
}

pub(super) fn batches(crowd: u32) -> bool {
    crowd >= MIN_BATCH && HAS_RING.get()
}

pub(super) type RingSend = InFlightOneshot<Loan, Completion>;

/// It never waits for room, so it completes on submission and there is nothing to cancel.
pub(super) fn send(socket: &Rc<Socket>, chunk: Chunk) -> RingSend {
    let entry = opcode::Send::new(Fd(socket.as_raw_fd()), chunk.as_ptr(), chunk.len() as u32)
        .flags(libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT)
        .build();
    ON_RING.set(ON_RING.get() + 1);
    UnsubmittedOneshot::new(Loan { _socket: socket.clone(), chunk }, Completion, entry).submit()
}

/// What an entry refers to. The runtime keeps it until completion, even if the send is dropped.
pub(super) struct Loan {
    _socket: Rc<Socket>,
    chunk: Chunk,
}

impl Drop for Loan {
    fn drop(&mut self) {
        ON_RING.set(ON_RING.get() - 1);
    }
}

pub(super) struct Completion;

impl OneshotOutputTransform for Completion {
    type Output = (io::Result<usize>, Chunk);
    type StoredData = Loan;

    fn transform_oneshot_output(self, mut loan: Loan, entry: cqueue::Entry) -> Self::Output {
        let sent = usize::try_from(entry.result())
            .map_err(|_| io::Error::from_raw_os_error(-entry.result()));
        (sent, std::mem::take(&mut loan.chunk))
    }
}
