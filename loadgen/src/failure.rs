//! The ways in which a session ends badly.

use std::io;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("ORA-{0:05}")]
    Refused(u32),
    #[error("bytes were changed, lost or doubled on the way")]
    Mismatch,
    #[error("timed out")]
    TimedOut,
    #[error("closed by the peer")]
    Closed,
    #[error("not attempted after another logon timed out")]
    Abandoned,
    #[error("a message must have {} to {} bytes", crate::MIN_MESSAGE, crate::MAX_MESSAGE)]
    BadSize,
    #[error("handshake: {0}")]
    Handshake(#[from] tnsgate_tns::HandshakeError),
    #[error("{0}")]
    Io(io::ErrorKind),
    #[error("{}", .0.desc())]
    Os(nix::errno::Errno),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(code) => Self::Os(nix::errno::Errno::from_raw(code)),
            None => Self::Io(error.kind()),
        }
    }
}
