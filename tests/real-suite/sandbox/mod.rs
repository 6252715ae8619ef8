//! What a sandboxed tool can and cannot do.
