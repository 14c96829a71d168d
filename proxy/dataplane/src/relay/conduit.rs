//! Bulk data from socket to socket through a pipe, without a copy.

use std::io::{self, PipeReader, PipeWriter, Read};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
use socket2::Socket;

use crate::link::Chunk;

const PIPE_SIZE: usize = 1 << 20;
const MAX_POUR: usize = 512 << 10;

/// It is empty between calls, so one serves all of a worker's sessions.
pub struct Conduit {
    reader: PipeReader,
    writer: PipeWriter,
}

pub struct Poured {
    /// How much followed the head, or the source's error.
    pub taken: io::Result<usize>,
    /// What the target has yet to be sent. If it has failed, that send will say so.
    pub rest: Chunk,
}

impl Conduit {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // The default size works too, only slower.
        let _ = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32));
        Ok(Self { reader, writer })
    }

    /// Sends `head`, and after it what `source` holds now. `target` must be flushed.
    pub fn pour(&self, mut head: Chunk, source: &Socket, target: &Socket) -> Poured {
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK | SpliceFFlags::SPLICE_F_MOVE;
        let taken = match splice(source, None, &self.writer, None, MAX_POUR, flags) {
            // Nothing, an urgent byte or the end: the next read will tell which.
            Ok(0) | Err(Errno::EAGAIN) => return Poured { taken: Ok(0), rest: head },
            Err(error) => return Poured { taken: Err(error.into()), rest: head },
            Ok(taken) => taken,
        };
        let sent = match head.send_to(target, libc::MSG_MORE) {
            Ok(true) => splice(&self.reader, None, target, None, taken, flags).unwrap_or(0),
            Ok(false) | Err(_) => 0,
        };
        let mut rest = head.to_vec();
        rest.resize(head.len() + taken - sent, 0);
        // Bytes left behind would reach another session, so this must not fail quietly.
        (&self.reader)
            .read_exact(&mut rest[head.len()..])
            .expect("a pipe gives back what it holds");
        Poured { taken: Ok(taken), rest: rest.into() }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use socket2::{Domain, Type};

    use super::*;

    fn pair() -> (Socket, Socket) {
        Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None).unwrap()
    }

    fn drain(mut socket: &Socket) -> Vec<u8> {
        let mut bytes = Vec::new();
        assert_eq!(socket.read_to_end(&mut bytes).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        bytes
    }

    #[test]
    fn what_the_target_does_not_take_comes_back_and_the_pipe_is_left_empty() {
        let conduit = Conduit::new().unwrap();
        let body: Vec<_> = (0..150_000_u32).map(|at| (at % 251) as u8).collect();
        for congested in [true, false] {
            let ((mut sender, source), (target, receiver)) = (pair(), pair());
            if congested {
                target.set_send_buffer_size(4096).unwrap();
            }
            sender.write_all(&body).unwrap();
            let poured = conduit.pour(b"head".to_vec().into(), &source, &target);
            assert_eq!(poured.taken.unwrap(), body.len());
            assert_eq!(poured.rest.is_empty(), !congested);
            assert_eq!(
                [&drain(&receiver), &poured.rest[..]].concat(),
                [b"head", &body[..]].concat()
            );
        }
    }
}
