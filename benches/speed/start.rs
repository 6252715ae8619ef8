//! Warm start.

pub fn report() {}
