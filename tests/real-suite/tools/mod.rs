//! The command line, config, tool resolution, shims and approval.
