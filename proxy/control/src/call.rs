//! The client's side of a control socket.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const MAX_REQUEST: u64 = 64 << 10;
const MAX_RESPONSE: u64 = 256 << 20;
/// For a daemon to answer, and for a caller to ask and listen.
pub const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daemon {
    Proxy,
    Agent,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("no {} answers at {} (is `{}` running with this file, and may this user reach it?)", .0, .1.display(), .0.command())]
    Unreachable(Daemon, PathBuf, #[source] io::Error),
    #[error("the {0} did not answer within {TIMEOUT:?}")]
    Silent(Daemon),
    #[error("the {0} gave no usable answer")]
    Exchange(Daemon, #[source] io::Error),
    #[error("{0}")]
    Refused(String),
}

/// A connection on which a request has been sent.
pub(crate) struct Call(Daemon, BufReader<UnixStream>);

impl Daemon {
    pub fn socket_path(self, state_dir: &Path) -> PathBuf {
        state_dir.join(format!("{self}.sock"))
    }

    fn command(self) -> &'static str {
        match self {
            Self::Proxy => "tnsgate run",
            Self::Agent => "tnsgate-agent",
        }
    }

    pub(crate) fn call(
        self,
        state_dir: &Path,
        request: &impl Serialize,
    ) -> Result<Call, CallError> {
        let path = self.socket_path(state_dir);
        let ask = || {
            let mut socket = UnixStream::connect(&path)?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.write_all((serde_json::to_string(request)? + "\n").as_bytes()).map(|()| socket)
        };
        let socket = ask().map_err(|error| CallError::Unreachable(self, path.clone(), error))?;
        Ok(Call(self, BufReader::new(socket)))
    }
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Proxy { "proxy" } else { "agent" })
    }
}

impl Call {
    /// Every answer is a line of `{"Ok": ...}` or `{"Err": "reason"}`.
    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<T, CallError> {
        let Self(daemon, socket) = self;
        let mut line = Vec::new();
        let read = socket.take(MAX_RESPONSE).read_until(b'\n', &mut line);
        match read.and_then(|_| Ok(serde_json::from_slice::<Result<T, String>>(&line)?)) {
            Ok(answer) => answer.map_err(CallError::Refused),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(CallError::Silent(*daemon))
            }
            Err(error) => Err(CallError::Exchange(*daemon, error)),
        }
    }

    pub fn wait_for_ever(&self) -> Result<(), CallError> {
        self.1.get_ref().set_read_timeout(None).map_err(|error| CallError::Exchange(self.0, error))
    }
}
