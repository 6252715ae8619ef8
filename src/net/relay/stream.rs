//! Reading and writing on a socket that both directions of a connection share.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::net::TcpStream;

use crate::net::{Malformed, Parsed};

const LONGEST_MESSAGE: usize = 64 << 10;

/// Takes one message and not a byte more, so that what follows can be spliced.
pub async fn receive<T>(from: &TcpStream, parse: fn(&[u8]) -> Parsed<T>) -> io::Result<T> {
    let invalid = |why: Malformed| io::Error::new(ErrorKind::InvalidData, why.0);
    let mut bytes = Vec::new();
    loop {
        let taken = bytes.len();
        if taken == LONGEST_MESSAGE {
            return Err(invalid(Malformed("its head is longer than 64 KiB")));
        }
        bytes.resize(LONGEST_MESSAGE.min(taken + 4096), 0);
        match from.peek(&mut bytes[taken..]).await? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            seen => bytes.truncate(taken + seen),
        }
        let parsed = parse(&bytes).map_err(invalid)?;
        let end = parsed.as_ref().map_or(bytes.len(), |(_, length)| *length);
        if rustix::io::read(from, &mut bytes[taken..end])? != end - taken {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if let Some((message, _)) = parsed {
            return Ok(message);
        }
    }
}

pub async fn send(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let write = || Ok(rustix::io::write(to, bytes)?);
        bytes = &bytes[to.async_io(tokio::io::Interest::WRITABLE, write).await?..];
    }
    Ok(())
}

/// Reads to the end. Closing with bytes unread would destroy an answer that is on its way.
pub async fn discard(from: &TcpStream) -> io::Result<()> {
    let read = || Ok(rustix::io::read(from, &mut [0; 4096])?);
    while from.async_io(tokio::io::Interest::READABLE, read).await? > 0 {
        tokio::task::yield_now().await;
    }
    Ok(())
}

pub fn close_half(to: &TcpStream) {
    // It fails if the peer has gone, which the other direction finds out by itself.
    let _ = rustix::net::shutdown(to, rustix::net::Shutdown::Write);
}

/// Makes closing it an abort, so that the peer does not take a cut stream for a whole one.
pub fn reset(stream: &TcpStream) {
    // This cannot fail on an open socket.
    let _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let timed = tokio::time::timeout(limit, work).await;
    timed.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into()))
}
