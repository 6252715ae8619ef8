//! Asking the user, where there is one.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;

use crate::error::{Context, Error, Result};
use crate::ui;

pub struct Terminal(File);

impl Terminal {
    /// `None` unless the user would see a question. A pipe on stdin is the tool's, and is not read.
    pub fn open() -> Option<Self> {
        let stdin = io::stdin();
        match (io::stderr().is_terminal(), stdin.is_terminal()) {
            (false, _) => None,
            (true, true) => stdin.as_fd().try_clone_to_owned().ok().map(File::from),
            (true, false) => File::open("/dev/tty").ok(),
        }
        .map(Self)
    }

    /// Asks until the answer is yes or no, so that a pasted command is not taken for one.
    pub fn confirm(&mut self, question: &str) -> Result<bool> {
        loop {
            write!(
                io::stderr(),
                "boks: {} [y/N] ",
                ui::printable_line(question)
            )?;
            let answer = self.line().context(|| "cannot read the answer")?;
            match answer.trim_ascii().to_ascii_lowercase().as_slice() {
                b"y" | b"yes" => return Ok(true),
                b"" | b"n" | b"no" => return Ok(false),
                _ => {}
            }
        }
    }

    /// Reads no further than the line's end: what follows was typed for the tool.
    fn line(&mut self) -> Result<Vec<u8>> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while !matches!(byte, [b'\n' | b'\r']) {
            if self.0.read(&mut byte)? == 0 {
                return Err(Error::new("the input ended"));
            }
            line.extend(byte);
        }
        Ok(line)
    }
}
