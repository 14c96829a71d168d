//! The daemon's side of a control socket.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tnsgate_control::{MAX_REQUEST, TIMEOUT};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Only its owner and group may connect. Dropping it removes the file.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

/// A connection that carries lines of JSON.
pub struct Lines {
    stream: BufReader<UnixStream>,
    /// A line was too long, and what follows is the rest of it.
    is_overrun: bool,
}

impl Socket {
    /// The caller has claimed the directory, so a socket that is there was left by a crash.
    pub fn bind(path: PathBuf) -> Result<Self> {
        let _ = fs::remove_file(&path);
        // A chmod afterwards would follow a link put there meanwhile.
        let usual = umask(Mode::from_bits_truncate(0o117));
        let listener = UnixListener::bind(&path);
        umask(usual);
        let listener = listener.with_context(|| {
            format!(
                "cannot listen on {} (state_dir must be writable, and its path short)",
                path.display()
            )
        })?;
        Ok(Self { listener, path })
    }

    /// Serves up to `limit` callers at a time, for ever.
    pub async fn serve<F>(&self, limit: usize, answer: impl Fn(Lines) -> F)
    where
        F: Future<Output = io::Result<()>> + 'static,
    {
        let mut callers = JoinSet::new();
        loop {
            if callers.len() == limit {
                callers.join_next().await;
            }
            match self.listener.accept().await {
                Ok((caller, _)) => drop(callers.spawn_local(answer(Lines::new(caller)))),
                // Out of descriptors.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Lines {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), is_overrun: false }
    }

    /// The inner error is the peer's mistake. The end of the stream is an outer one, and so is a
    /// read after a line that was too long.
    pub async fn read<T: DeserializeOwned>(&mut self, limit: u64) -> io::Result<Result<T, String>> {
        if self.is_overrun {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut line = Vec::new();
        let len = (&mut self.stream).take(limit).read_until(b'\n', &mut line).await?;
        self.is_overrun = len as u64 == limit && !line.ends_with(b"\n");
        match serde_json::from_slice(&line) {
            _ if len == 0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ if self.is_overrun => Ok(Err(format!("it has over {limit} bytes"))),
            Err(error) if error.is_eof() => Ok(Err("it is truncated".into())),
            // The message may quote the peer.
            parsed => {
                Ok(parsed.map_err(|error| error.to_string().escape_debug().take(300).collect()))
            }
        }
    }

    /// A caller's one request.
    pub async fn request<T: DeserializeOwned>(&mut self) -> io::Result<Result<T, String>> {
        timeout(TIMEOUT, self.read(MAX_REQUEST)).await?
    }

    pub async fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        timeout(TIMEOUT, self.stream.write_all(&line)).await?
    }

    pub async fn answer<T: Serialize>(&mut self, answer: Result<T, String>) -> io::Result<()> {
        self.write(&answer).await
    }

    /// Ready when the peer hangs up, or speaks out of turn.
    pub async fn stirs(&mut self) {
        let _ = self.stream.fill_buf().await;
    }
}
