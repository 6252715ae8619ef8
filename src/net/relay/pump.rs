//! Moves bytes from one socket to another without copying them.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::pin::pin;
use std::time::Duration;

use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::stream;

const PORTION: usize = 512 << 10;

/// One pipe serves all connections, since it is empty again whenever a task yields. A pipe for
/// each would use up the pipe memory that all of the user's programs share.
pub struct Pump {
    intake: PipeWriter,
    outflow: PipeReader,
}

/// How one direction of a connection ended.
pub type Flow = Result<(), Break>;

pub enum Break {
    /// The source failed, so what it sent is not whole.
    Source(io::Error),
    /// The sink takes no more, but may have sent something that is still to be passed on.
    Sink(io::Error),
}

/// What came of one turn.
struct Portion {
    length: usize,
    /// What the sink had no room for.
    unsent: io::Result<Vec<u8>>,
}

impl Pump {
    pub fn new() -> io::Result<Self> {
        let (outflow, intake) = io::pipe()?;
        // A smaller pipe is only slower.
        let _ = rustix::pipe::fcntl_setpipe_size(&intake, PORTION);
        Ok(Self { intake, outflow })
    }

    /// Carries a stream, and then its end.
    pub async fn all(&self, from: &TcpStream, to: &TcpStream) -> Flow {
        self.at_most(u64::MAX, from, to).await?;
        stream::close_half(to);
        Ok(())
    }

    pub async fn exactly(&self, count: u64, from: &TcpStream, to: &TcpStream) -> Flow {
        match self.at_most(count, from, to).await? {
            0 => Ok(()),
            _ => Err(Break::Source(ErrorKind::UnexpectedEof.into())),
        }
    }

    /// Gives how many bytes were still due when the stream ended.
    async fn at_most(&self, mut due: u64, from: &TcpStream, to: &TcpStream) -> Result<u64, Break> {
        while due > 0 {
            let turn = || self.turn(due.min(PORTION as u64) as usize, from, to);
            let portion = from.async_io(Interest::READABLE, turn).await;
            let Portion { length, unsent } = portion.map_err(Break::Source)?;
            if length == 0 {
                break;
            }
            due -= length as u64;
            let unsent = unsent.map_err(Break::Sink)?;
            stream::send(to, &unsent).await.map_err(Break::Sink)?;
            // A busy connection must not hold up the others.
            tokio::task::yield_now().await;
        }
        Ok(due)
    }

    fn turn(&self, most: usize, from: &TcpStream, to: &TcpStream) -> io::Result<Portion> {
        let flags = SpliceFlags::NONBLOCK;
        let length = match splice(from, None, &self.intake, None, most, flags) {
            // Splicing also stops at TCP's urgent mark, which only a read gets past.
            Ok(0) | Err(Errno::AGAIN) => {
                let mut byte = [0];
                let length = rustix::io::read(from, &mut byte)?;
                let unsent = Ok(byte[..length].to_vec());
                return Ok(Portion { length, unsent });
            }
            spliced => spliced?,
        };
        let sent = match splice(&self.outflow, None, to, None, length, flags) {
            Err(Errno::AGAIN) => Ok(0),
            sent => sent,
        };
        let mut rest = vec![0; length - sent.unwrap_or(0)];
        let emptied = (&self.outflow).read_exact(&mut rest);
        emptied.expect("the pipe holds what was spliced into it");
        let unsent = sent.map(|_| rest).map_err(io::Error::from);
        Ok(Portion { length, unsent })
    }
}

/// Runs both directions to their ends. An error means that the peers are to be reset.
pub async fn finish_both(
    one: impl Future<Output = Flow>,
    other: impl Future<Output = Flow>,
    patience: Duration,
) -> io::Result<()> {
    let (mut one, mut other) = (pin!(one), pin!(other));
    tokio::select! {
        first = &mut one => finish(first, other, patience).await,
        first = &mut other => finish(first, one, patience).await,
    }
}

async fn finish(
    first: Flow,
    rest: impl Future<Output = Flow>,
    patience: Duration,
) -> io::Result<()> {
    let verdict = |flow| match flow {
        // The peer had closed in good order before it was written to.
        Err(Break::Sink(cause)) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        Err(Break::Source(cause) | Break::Sink(cause)) => Err(cause),
        Ok(()) => Ok(()),
    };
    match first {
        Ok(()) => verdict(rest.await),
        Err(Break::Source(cause)) => Err(cause),
        Err(Break::Sink(_)) => {
            let second = stream::within(patience, async { verdict(rest.await) }).await;
            second.and(verdict(first))
        }
    }
}
