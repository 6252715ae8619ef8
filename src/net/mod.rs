//! The relay between a private network and the host's.

pub mod mirrors;
