//! The caller's terminal.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Its path, if a standard stream is one.
pub fn callers() -> Option<PathBuf> {
    let mut terminals = (0..3)
        .map(crate::sys::inherited)
        .filter(|fd| rustix::termios::isatty(fd));
    let name = terminals.find_map(|fd| rustix::termios::ttyname(fd, Vec::new()).ok())?;
    Some(std::ffi::OsStr::from_bytes(name.to_bytes()).into())
}
