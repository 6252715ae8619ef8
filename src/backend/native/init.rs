//! Pid 1 of the sandbox, up to the tool's start. When it ends, the kernel kills everything else inside.
//!
//! The stand-in of a `guest` runs the same code, less the mounts.

use std::convert::Infallible;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal};

use super::bridge::Bridge;
use super::tool::{Gate, Tool};
use super::watch::{self, Watch};
use super::wire::{Channel, During, Failure, Report, Step};
use super::{Launch, Role, group_signals, mounting, streams};
use crate::error::Status;
use crate::overlap::{self, SentAway};
use crate::sys::inherited;
use crate::sys::landlock::{self, Ruleset};
use crate::sys::process::{self, Stack};
use crate::sys::signal::{self, Set};

/// Every signal is blocked on entry; `callers_mask` is what the tool gets.
pub fn main(launch: &Launch, channel: &Channel, stack: &mut Stack, callers_mask: Set) -> u8 {
    let fail = |failure| {
        // If the supervisor is gone, so is anyone to tell.
        let _ = channel.send(Report::Failed(failure));
        Status::Failure as u8
    };
    let start = |stack| -> Result<Infallible, Failure> {
        match launch.guest {
            // The closing of the channel covers the moment before this call.
            None => rustix::process::set_parent_process_death_signal(Some(Signal::KILL)),
            Some(guest) => guest.reach_host_files(launch),
        }
        .during(Step::Processes)?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let own = rustix::fs::open(c"/proc/self", flags, Mode::empty()).during(Step::IdMap)?;
        for (index, reopen) in launch.reopens.iter().enumerate() {
            reopen.perform(&own).during(Step::Stream(index))?;
        }
        if let Role::Step { output } = launch.role {
            streams::redirect(output).during(Step::Processes)?;
        }
        let ruleset = match launch.guest {
            None => launch.kernel.ruleset().during(Step::Landlock)?,
            Some(guest) => guest
                .move_in(launch)
                .map(|()| None)
                .during(Step::Namespaces)?,
        };
        let listener = match launch.guest {
            None if launch.kernel.scopes_signals() => None,
            Some(guest) if guest.is_service => None,
            _ => group_signals::intercept().during(Step::Filter)?,
        };
        let gate = Gate::default();
        let tool = Tool {
            launch,
            channel,
            ruleset: ruleset
                .as_ref()
                .map(AsFd::as_fd)
                .or_else(|| launch.guest?.ruleset()),
            gate: &gate,
            callers_mask,
        };

        process::spawn_beside(stack, &|| fail(tool.become_tool()), |tool| {
            let lead = || {
                let tool = tool.during(Step::Processes)?;
                forget_early_signals();
                if launch.guest.is_none() {
                    let away = overlap::send_away(tool);
                    furnish(launch, tool, &own, ruleset.as_ref())?;
                    away.map_or(Ok(()), SentAway::release)
                        .during(Step::Processes)?;
                }
                gate.open();
                channel.send(Report::Built).during(Step::Processes)?;
                Watch::new(launch, channel, tool, listener.as_ref())
                    .serve()
                    .during(Step::Processes)
            };
            lead().map_or_else(fail, |()| 0)
        })
    };
    start(stack).map_or_else(fail, |never| match never {})
}

/// Init's half of the set-up.
fn furnish(
    launch: &Launch,
    tool: Pid,
    own: &OwnedFd,
    ruleset: Option<&Ruleset>,
) -> Result<(), Failure> {
    map_ids(launch, own).during(Step::IdMap)?;
    allow_own_streams(launch, ruleset).during(Step::Landlock)?;
    let settings = launch.bridge.as_ref().and_then(Bridge::kernel_settings);
    mounting::build_root(&launch.operations, ruleset)?;
    if let Some(bridge) = &launch.bridge {
        bridge
            .join_network(tool)
            .and_then(|()| bridge.open_inside(settings))
            .during(Step::Relay)?;
    }
    for (path, size) in &launch.discarded {
        size.store(watch::size_of(path), Relaxed);
    }
    Ok(())
}

pub fn map_ids(launch: &Launch, own: &OwnedFd) -> rustix::io::Result<()> {
    for (name, content) in &launch.id_maps {
        let file = rustix::fs::openat(own, *name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        mounting::write_whole(file, content.as_bytes())?;
    }
    // Only now, since it takes those files away. This memory holds the caller's environment.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

/// `> /dev/stderr` opens the stream anew, and a file or terminal is not below any mount.
fn allow_own_streams(launch: &Launch, ruleset: Option<&Ruleset>) -> rustix::io::Result<()> {
    let Some(ruleset) = ruleset else {
        return Ok(());
    };
    for fd in (0..3)
        .chain(launch.plan.descriptors.iter().copied())
        .map(inherited)
    {
        if rustix::fs::fcntl_getfl(fd)? & OFlags::ACCMODE != OFlags::RDONLY {
            match ruleset.allow(fd, landlock::WRITE_FILE) {
                // Pipes and sockets have no path, and Landlock leaves them alone.
                Err(Errno::BADFD) => {}
                allowed => allowed?,
            }
        }
    }
    Ok(())
}

/// The tool's process did not exist to get these, so they must not count in `Watch::pass_on`.
fn forget_early_signals() {
    while signal::take_pending(Set::ALL.without(libc::SIGCHLD)).is_some() {}
}
