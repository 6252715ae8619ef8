//! What a tool finds in the sandbox, and what it cannot do there.
//!
//! `tests/old-kernel` runs these on Linux 6.1 too. Where a kernel may differ, the test asserts
//! each side. Every refusal has a control: the same action, granted or outside the sandbox.

mod commands;
mod environment;
mod files;
mod filter;
mod host_tools;
mod launcher;
mod masks;
mod named_paths;
mod own_files;
mod signals;
mod sockets;
mod streams;
mod terminal;
mod workdir;

use std::process::Command;

use crate::support::Run;

const READ_ONLY: &str = "Read-only file system";
const ABSENT: &str = "No such file or directory";
const DENIED: &str = "Permission denied";
const NOT_PERMITTED: &str = "Operation not permitted";
const BUSY: &str = "Device or resource busy";

/// Asserts that the probe ran, and that its step failed with `error`.
#[track_caller]
fn refused(mut command: Command, error: &str) {
    command.run().fails(1, &["probe ", error]);
}

/// Zero without Landlock.
fn landlock_abi() -> usize {
    boks::sys::landlock::abi()
}

/// Steps for `Fixture::after` that make a system call look missing.
fn without(call: libc::c_long) -> String {
    format!("refuse-call {call} {} then exec", libc::ENOSYS)
}
