//! The database's side of one connection.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tnsgate_tns::{self as tns, Connect, ConnectReader, HandshakeError, Request, ora};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Answer, Shared};
use crate::message::{self, Header, Kind, Name};
use crate::wire::{Received, Wire};
use crate::{Failure, MIN_MESSAGE};

pub(super) async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    let answer = {
        let mut state = shared.state();
        state.counts.connections += 1;
        state.counts.open += 1;
        state.answer
    };
    // The client reports what went wrong.
    let _ = converse(stream, answer, &shared).await;
    shared.state().counts.open -= 1;
}

async fn converse(stream: TcpStream, answer: Answer, shared: &Shared) -> Result<(), Failure> {
    let mut wire = match answer {
        Answer::Stall => return Wire::new(stream, &[]).drain().await,
        _ if shared.config.plain_tcp => {
            shared.state().counts.logons += 1;
            Wire::new(stream, &[])
        }
        // Boxed, so that an established session does not carry the handshake's state.
        _ => match Box::pin(log_on(stream, answer, shared)).await? {
            Some(wire) => wire,
            None => return Ok(()),
        },
    };
    match answer_requests(&mut wire, shared.name).await {
        Ok(Received::End) => return Ok(()),
        Ok(_) => {}
        Err(Failure::Mismatch) => shared.state().counts.mismatches += 1,
        Err(failure) => return Err(failure),
    }
    complain(&mut wire, shared.name).await
}

async fn log_on(
    mut stream: TcpStream,
    answer: Answer,
    shared: &Shared,
) -> Result<Option<Wire>, Failure> {
    let mut input = BytesMut::new();
    let mut connect = read_connect(&mut stream, &mut input).await?;
    let is_ping =
        |connect: &Connect| Request::parse(connect.descriptor()).is_ok_and(|r| r.is_ping());
    if shared.config.resend && !is_ping(&connect) {
        stream.write_all(&tns::RESEND).await?;
        connect = read_connect(&mut stream, &mut input).await?;
    }
    let decision = decide(connect.descriptor(), answer, shared);
    let (Ok(packets) | Err(packets)) = &decision;
    stream.write_all(packets).await?;
    Ok(decision.is_ok().then(|| Wire::new(stream, &input)))
}

async fn read_connect(stream: &mut TcpStream, input: &mut BytesMut) -> Result<Connect, Failure> {
    let mut reader = ConnectReader::default();
    loop {
        if let Some(connect) = reader.read(input).map_err(HandshakeError::from)? {
            return Ok(connect);
        }
        input.reserve(1024);
        if stream.read_buf(input).await? == 0 {
            return Err(Failure::Closed);
        }
    }
}

/// The ACCEPT, or else the packets that end the connection.
fn decide(descriptor: &Bytes, answer: Answer, shared: &Shared) -> Result<BytesMut, BytesMut> {
    let request = Request::parse(descriptor).map_err(|_| tns::refuse(ora::BAD_SYNTAX))?;
    let mut state = shared.state();
    if request.is_ping() {
        state.counts.pings += 1;
        return Err(tns::ping_reply());
    }
    state.last_descriptor = Some(descriptor.clone());
    check_service(&request, &shared.config.services).map_err(tns::refuse)?;
    match answer {
        Answer::Refuse(error) => Err(tns::refuse(error)),
        Answer::Redirect(to) => Err(tns::redirect(&to.ip().to_string(), to.port(), descriptor)
            .unwrap_or_else(|| tns::refuse(ora::BAD_SYNTAX))),
        Answer::Accept | Answer::Stall => {
            state.counts.logons += 1;
            Ok(tns::accept())
        }
    }
}

fn check_service(request: &Request<'_>, services: &[String]) -> Result<(), u32> {
    let (name, error) = match (request.command, request.service, request.sid) {
        (Some(_), ..) => return Err(ora::COMMAND_REFUSED),
        (_, Some(service), _) => (service, ora::UNKNOWN_SERVICE),
        (_, _, Some(sid)) => (sid, ora::UNKNOWN_SID),
        _ => return Err(ora::NO_SERVICE_NAMED),
    };
    let is_listed = services.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name));
    if services.is_empty() || is_listed { Ok(()) } else { Err(error) }
}

/// Returns how the client's stream ended.
async fn answer_requests(wire: &mut Wire, database: Name) -> Result<Received, Failure> {
    let mut sequence = 0_u32;
    loop {
        let request = match wire.receive().await? {
            Received::Message(request) => request,
            end => return Ok(end),
        };
        if request.sequence != sequence || !message::is_valid_len(request.reply_len) {
            return Err(Failure::Mismatch);
        }
        sequence = sequence.wrapping_add(1);
        wire.send(&Header { len: request.reply_len, reply_len: 0, database, ..request }).await?;
    }
}

async fn complain(wire: &mut Wire, database: Name) -> Result<(), Failure> {
    let kind = Kind::Complaint;
    let complaint =
        Header { len: MIN_MESSAGE, kind, reply_len: 0, session: 0, sequence: 0, database };
    wire.send(&complaint).await?;
    wire.shut_down().await?;
    // Closing with input unread would send a reset, which could overtake the complaint.
    wire.drain().await
}
