//! Machines that hold something back, and the backends other than the native one.

mod doctor;
mod engine_arguments;
mod landlock;
mod restricted;

use std::process::Command;

use crate::support::{Fixture, Run};

const DENIED: &str = "Permission denied";
const NOT_PERMITTED: &str = "Operation not permitted";

/// Steps for `Fixture::after`: no user namespaces, as under Docker's default filter.
fn like_docker() -> String {
    let (clone, unshare) = (libc::SYS_clone, libc::SYS_unshare);
    format!("refuse-user-namespaces {clone} {unshare} then exec")
}

fn refusing(call: libc::c_long, errno: i32) -> String {
    format!("refuse-call {call} {errno} then exec")
}

/// Leaves only the fixture's own programs on PATH, and so no real engine.
fn without_engines(fixture: &Fixture, mut command: Command) -> Command {
    command.env("PATH", &fixture.bin);
    command
}

/// Asserts that the probe ran, and that its step failed with `error`.
#[track_caller]
fn refused(mut command: Command, error: &str) {
    command.run().fails(1, &["probe ", error]);
}
