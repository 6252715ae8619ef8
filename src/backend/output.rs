//! Reading what a step or a service writes.

use std::io::{BufRead, BufReader, Read};

/// The lines of `output`, without their ends. One of more than `longest` bytes comes in pieces.
pub fn lines(output: impl Read, longest: u64) -> impl Iterator<Item = String> {
    let mut output = BufReader::new(output);
    std::iter::from_fn(move || {
        let mut bytes = Vec::new();
        let read = (&mut output).take(longest).read_until(b'\n', &mut bytes);
        read.ok().filter(|&count| count > 0)?;
        // A progress meter rewrites its line, and only the last state is of interest.
        let text = String::from_utf8_lossy(&bytes);
        let mut states = text.trim_end_matches('\n').rsplit('\r');
        let last = states.find(|state| !state.trim().is_empty());
        Some(last.unwrap_or_default().into())
    })
}

#[test]
fn a_line_is_bounded_and_a_meter_leaves_its_last_state() {
    let output = b"a \r\n\n1%\r9%\r  \r\n0123456789abcd\xff";
    let lines: Vec<_> = lines(&output[..], 12).collect();
    assert_eq!(lines, ["a ", "", "9%", "0123456789ab", "cd\u{fffd}"]);
}
