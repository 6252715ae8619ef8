//! The relay.

pub fn report() {}
