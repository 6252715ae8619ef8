//! What a step writes: shown as it comes under `-v`, and kept in case the step fails.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Write};

use crate::backend::output;
use crate::error::Result;
use crate::sys::child;
use crate::ui;

const LINES_KEPT: usize = 200;
const LONGEST_LINE: u64 = 4096;

/// What `run` gives, and the last lines that were written to its pipe.
pub fn collect<T>(run: impl FnOnce(&PipeWriter) -> Result<T>) -> Result<(T, String)> {
    let (reader, writer) = io::pipe()?;
    std::thread::scope(|scope| {
        // A thread inherits the mask, and signals are for the one that supervises the step.
        let lines = child::without_signals(|| scope.spawn(|| last_lines(reader)));
        let outcome = run(&writer);
        drop(writer);
        Ok((outcome?, lines.join().expect("reading does not panic")))
    })
}

fn last_lines(pipe: PipeReader) -> String {
    let mut lines = VecDeque::new();
    for line in output::lines(pipe, LONGEST_LINE) {
        let line = ui::printable(&line.trim_end().replace('\t', "    ")) + "\n";
        if ui::shows(ui::Verbosity::Verbose) {
            // The step goes on even if nobody listens.
            let _ = io::stderr().write_all(line.as_bytes());
        }
        if lines.len() == LINES_KEPT {
            lines.pop_front();
        }
        lines.push_back(line);
    }
    lines.into_iter().collect()
}
