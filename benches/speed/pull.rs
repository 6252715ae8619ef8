//! Cold pull to first output, beside podman.

pub fn report() {}
