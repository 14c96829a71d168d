//! The seam on tokio's epoll: wait for readiness, then make a non-blocking call.

use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::{Appetite, Chunk, Link, watch};

const READS: Interest = Interest::READABLE.add(Interest::PRIORITY);

pub struct EpollLink {
    /// Made on demand, for no more than is needed.
    registration: RefCell<Option<(AsyncFd<Rc<Socket>>, Interest)>>,
    socket: Rc<Socket>,
    unsent: Cell<Option<Chunk>>,
    send_error: Cell<Option<i32>>,
}

impl EpollLink {
    fn registered(
        &self,
        cx: &Context<'_>,
        needed: Interest,
    ) -> io::Result<RefMut<'_, AsyncFd<Rc<Socket>>>> {
        let mut registration = self.registration.borrow_mut();
        let current = match registration.take() {
            Some((fd, interest)) if interest | needed == interest => (fd, interest),
            old => {
                let interest = old.map_or(needed, |(_, interest)| {
                    // The other direction's waker goes with the old registration.
                    cx.waker().wake_by_ref();
                    interest | needed
                });
                (watch(self.socket.clone(), interest)?, interest)
            }
        };
        Ok(RefMut::map(registration, |registration| &mut registration.insert(current).0))
    }

    fn try_send(&self, mut chunk: Chunk) {
        match chunk.send_to(&self.socket, 0) {
            Ok(true) => {}
            Ok(false) => self.unsent.set(Some(chunk.compact())),
            Err(error) => self.send_error.set(error.raw_os_error()),
        }
    }
}

impl Link for EpollLink {
    fn run(task: impl Future<Output = ()>) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio::task::LocalSet::new().block_on(&runtime, task);
        runtime.shutdown_background();
        Ok(())
    }

    async fn take_turn() {
        tokio::task::yield_now().await;
    }

    fn new(socket: Socket) -> Self {
        Self {
            registration: None.into(),
            socket: socket.into(),
            unsent: None.into(),
            send_error: None.into(),
        }
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    fn poll_recv(&self, cx: &mut Context<'_>, appetite: Appetite) -> Poll<io::Result<Chunk>> {
        let fd = self.registered(cx, READS)?;
        loop {
            let mut readiness = ready!(fd.poll_read_ready(cx))?;
            let mut chunk = if appetite == Appetite::All { Chunk::large() } else { Chunk::head() };
            match chunk.recv_from(&self.socket) {
                Ok(()) => {
                    // A short read has emptied the socket, unless it stopped at an urgent byte.
                    if !chunk.is_full() && fd.try_io(Interest::PRIORITY, |_| Ok(())).is_err() {
                        readiness.clear_ready();
                    }
                    return Poll::Ready(Ok(chunk));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => readiness.clear_ready(),
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    }

    fn start_send(&self, chunk: Chunk) {
        self.try_send(chunk);
    }

    fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.is_sending() {
            ready!(self.registered(cx, Interest::WRITABLE)?.poll_write_ready(cx))?.clear_ready();
            self.try_send(self.unsent.take().unwrap_or_default());
        }
        Poll::Ready(
            self.send_error.get().map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code))),
        )
    }

    fn is_sending(&self) -> bool {
        let unsent = self.unsent.take();
        let sending = unsent.is_some();
        self.unsent.set(unsent);
        sending
    }

    async fn quiesce(&self) -> bool {
        // A blocked send is waiting on the registration.
        if self.is_sending() {
            return false;
        }
        self.registration.take();
        true
    }
}
