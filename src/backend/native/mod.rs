//! The Linux backend: namespaces, mounts, Landlock and seccomp, made directly.
//!
//! Three processes take part, each with a module:
//!
//! - the `supervisor` is boks itself, outside, standing in for the tool towards the caller;
//! - `init` is pid 1 inside. It builds the mounts, then keeps `watch`;
//! - the `tool` process makes the network namespace and drops its privileges *while* init mounts,
//!   and then becomes the tool.
//!
//! A workspace has a `keeper` in place of the first two, and each of its commands is a `guest`.
//!
//! # Between clone and exec
//!
//! `init`, `watch`, `tool` and what they call (`mounting`, `group_signals`, `streams::Reopen`, `wire`) work
//! from a [`Launch`] that was prepared beforehand. They do not allocate, lock or print. A failure
//! goes to the supervisor as a step and an errno, and `advice` puts it into words.

mod advice;
mod bridge;
mod family;
mod filter;
mod group_signals;
mod guest;
mod init;
mod job;
mod keeper;
mod kernel;
mod launch;
mod layout;
mod mounting;
mod obstacles;
mod operation;
mod streams;
mod supervisor;
mod tool;
mod trial;
mod watch;
mod wire;

pub use advice::is_noexec;
pub(super) use advice::noexec_store;
pub(super) use filter::program as filter;
#[cfg(test)]
pub(super) use filter::tests as filter_tests;
pub use guest::Guest;
pub use keeper::Keeper;
pub use kernel::Kernel;
use launch::Launch;
pub(super) use supervisor::let_go_of_streams;
pub(super) use trial::trial;

use super::{Outcome, Role, outbox};
use crate::error::Result;
use crate::plan::Plan;

/// Runs the plan's command to its end. Nothing that it started is left when this returns.
pub fn run(plan: &Plan, kernel: Kernel, role: Role) -> Result<Outcome> {
    let outboxes = outbox::open_all(plan)?;
    let launch = Launch::prepare(plan, kernel, role, &outboxes)?;
    let outcome = supervisor::supervise(&launch);
    if let Role::Tool = role {
        // The process ends next, and freeing would fault in each page that the clone has shared.
        std::mem::forget(launch);
    }
    let delivered = outbox::deliver_all(&outboxes);
    let outcome = outcome?;
    delivered?;
    Ok(outcome)
}

/// Runs the plan's command in a keeper's sandbox, whose mounts and network it gets.
pub fn visit(plan: &Plan, kernel: Kernel, role: Role, guest: Guest) -> Result<Outcome> {
    let mut launch = Launch::prepare(plan, kernel, role, &[])?;
    launch.guest = Some(guest);
    if let Role::Tool = role {
        launch.console = crate::terminal::callers()
            .map(launch::c_string)
            .transpose()?;
    }
    supervisor::supervise(&launch)
}
