//! The relay between a private network and the host's, and the user's package mirrors.

pub mod addresses;
pub mod http;
pub mod mirrors;
#[cfg(target_os = "linux")]
pub mod relay;
pub mod socks;

/// What a parser makes of the bytes so far: a message and its length, or `None` if it needs more.
pub type Parsed<T> = Result<Option<(T, usize)>, Malformed>;

/// Why bytes are not the message that was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);
