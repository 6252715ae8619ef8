//! Runs a reader on a thread of its own, so that the stages of a pull overlap.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;

const CHUNK: usize = 256 << 10;
/// How far a stage may run ahead. With `CHUNK`, this bounds the memory of a pull.
const CHUNKS: usize = 8;

/// The reading end. An error is reported in its place in the stream, and again ever after.
pub struct Pipe {
    filled: Receiver<io::Result<Vec<u8>>>,
    spent: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    position: usize,
    ended: bool,
}

impl Pipe {
    /// The thread ends with `source`, or once the pipe is dropped.
    pub fn spawn<'scope>(
        scope: &'scope Scope<'scope, '_>,
        mut source: impl Read + Send + 'scope,
    ) -> io::Result<Self> {
        let (fill, filled) = mpsc::channel();
        let (spent, reusable) = mpsc::channel();
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let fresh = std::iter::repeat_n(Vec::new(), CHUNKS - 1);
            for mut chunk in fresh.chain(reusable) {
                chunk.resize(CHUNK, 0);
                let result = read_fully(&mut source, &mut chunk);
                let more = matches!(result, Ok(1..));
                let result = result.map(|count| {
                    chunk.truncate(count);
                    chunk
                });
                if fill.send(result).is_err() || !more {
                    break;
                }
            }
        })?;
        Ok(Self {
            filled,
            spent,
            chunk: Vec::new(),
            position: 0,
            ended: false,
        })
    }
}

/// Reads until the buffer is full or the source ends.
pub fn read_fully(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

impl BufRead for Pipe {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.chunk.len() && !self.ended {
            // Only an empty chunk is the end. A thread that is simply gone has failed.
            let next = self.filled.recv().map_err(io::Error::other)??;
            self.ended = next.is_empty();
            self.position = 0;
            let _ = self.spent.send(std::mem::replace(&mut self.chunk, next));
        }
        Ok(&self.chunk[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
