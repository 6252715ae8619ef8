//! What boks itself says on stderr.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    #[default]
    Normal,
    Verbose,
}

static VERBOSITY: AtomicU8 = AtomicU8::new(Verbosity::Normal as u8);

pub fn set_verbosity(verbosity: Verbosity) {
    VERBOSITY.store(verbosity as u8, Ordering::Relaxed);
}

/// Whether messages of this level are shown.
pub fn shows(level: Verbosity) -> bool {
    VERBOSITY.load(Ordering::Relaxed) >= level as u8
}

/// A line that even `-q` shows: an error, or the loss of data.
pub fn alert(message: impl Display) {
    let text = printable(&message.to_string()).replace('\n', "\n      ");
    // With stderr gone there is nowhere left to report to.
    let _ = std::io::stderr().write_all(format!("boks: {text}\n").as_bytes());
}

/// A line that `-q` hides.
pub fn notice(message: impl Display) {
    if shows(Verbosity::Normal) {
        alert(message);
    }
}

/// A line that only `-v` shows.
pub fn detail(message: impl Display) {
    if shows(Verbosity::Verbose) {
        alert(message);
    }
}

/// Spells out the characters with which foreign text could drive a terminal or reorder a line.
/// Line feeds stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Like [`printable`], for text that must stay on one line.
pub fn printable_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(printable("é\x1b[2J\r\n"), "é\\u{1b}[2J\\r\n");
        assert_eq!(printable_line("a\n\u{202e}b"), "a\\n\\u{202e}b");
    }
}
