//! The client's side of the handshake, from CONNECT through RESEND and REDIRECT to its outcome.

use bytes::BytesMut;

use crate::{Connect, ConnectError, Reply, ReplyError, ReplyReader};

/// GSM, SCAN listener, local listener and dispatcher make three.
pub const MAX_REDIRECTS: u8 = 8;
/// On one connection; a listener asks once.
const MAX_RESENDS: u8 = 4;

#[derive(Debug)]
pub struct Handshake {
    connect: Connect,
    reader: ReplyReader,
    redirects: u8,
    resends: u8,
}

/// What the caller does next.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Receive,
    /// Send [`Handshake::packets`] again.
    Resend,
    /// Drop this connection, open one to that address and send [`Handshake::packets`].
    Dial {
        host: String,
        port: u16,
    },
    /// The ACCEPT packet and whatever came after it.
    Accepted(BytesMut),
    Refused(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    #[error(transparent)]
    Reply(#[from] ReplyError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("more than {MAX_REDIRECTS} redirects")]
    TooManyRedirects,
    #[error("more than {MAX_RESENDS} requests to resend")]
    TooManyResends,
}

impl Handshake {
    pub fn new(connect: Connect) -> Self {
        Self { connect, reader: ReplyReader::default(), redirects: 0, resends: 0 }
    }

    /// Starts over on a new connection, forgetting any half-read answer of the last one.
    pub fn begin(&mut self) -> BytesMut {
        (self.reader, self.resends) = (ReplyReader::default(), 0);
        self.packets()
    }

    /// The request as it now stands.
    pub fn packets(&self) -> BytesMut {
        self.connect.encode(self.redirects > 0)
    }

    /// Consumes what it can of the listener's bytes.
    pub fn advance(&mut self, input: &mut BytesMut) -> Result<Step, HandshakeError> {
        Ok(match self.reader.read(input)? {
            None => Step::Receive,
            Some(Reply::Accept(mut accept)) => {
                accept.unsplit(input.split());
                Step::Accepted(accept)
            }
            Some(Reply::Refuse(error)) => Step::Refused(error),
            Some(Reply::Resend) if self.resends == MAX_RESENDS => {
                return Err(HandshakeError::TooManyResends);
            }
            Some(Reply::Resend) => {
                self.resends += 1;
                Step::Resend
            }
            Some(Reply::Redirect(_)) if self.redirects == MAX_REDIRECTS => {
                return Err(HandshakeError::TooManyRedirects);
            }
            Some(Reply::Redirect(redirect)) => {
                if let Some(descriptor) = redirect.descriptor {
                    self.connect = self.connect.with_descriptor(descriptor)?;
                }
                (self.redirects, self.resends) = (self.redirects + 1, 0);
                input.clear();
                Step::Dial { host: redirect.host, port: redirect.port }
            }
        })
    }
}
