//! Pid 1 of the sandbox. When it ends, the kernel kills everything else inside.
//!
//! The stand-in of a `guest` runs the same code, less the set-up.

use std::convert::Infallible;
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};

use super::bridge::Bridge;
use super::job::STOPS;
use super::overlap::{self, SentAway};
use super::tool::{Gate, Tool};
use super::wire::{Channel, During, Failure, Order, Report, Signalled, Step, Stop};
use super::{Launch, Role, group_signals, mounting, streams};
use crate::error::Status;
use crate::sys::landlock::{self, Ruleset};
use crate::sys::process::{self, Stack};
use crate::sys::seccomp::Listener;
use crate::sys::signal::{self, Set};
use crate::sys::{entry, inherited};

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
                let listener = listener.as_ref();
                Init {
                    launch,
                    channel,
                    tool,
                    listener,
                    was_asked_to_stop: false,
                    is_stopped: false,
                    alarm: None,
                }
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
        size.store(size_of(path), Relaxed);
    }
    Ok(())
}

/// A signal meant for boks by name must not come here too: see `Init::pass_on`.
pub fn disguise() -> rustix::io::Result<()> {
    entry::blank_command_line();
    rustix::thread::set_name(c"sandbox-init")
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

/// The tool's process did not exist to get these, so they must not count in `Init::pass_on`.
fn forget_early_signals() {
    while signal::take_pending(Set::ALL.without(libc::SIGCHLD)).is_some() {}
}

/// In a tmpfs even a folder's size tells how much is in it.
fn size_of(path: &CStr) -> i64 {
    rustix::fs::lstat(path).map_or(-1, |stat| stat.st_size)
}

struct Init<'a> {
    launch: &'a Launch<'a>,
    channel: &'a Channel,
    tool: Pid,
    listener: Option<&'a Listener>,
    was_asked_to_stop: bool,
    is_stopped: bool,
    /// Closing it wakes the supervisor: see `job`.
    alarm: Option<OwnedFd>,
}

impl Init<'_> {
    /// Returns when the tool or the supervisor has ended.
    fn serve(&mut self) -> rustix::io::Result<()> {
        disguise()?;
        let children = signal::watch(Set::only(libc::SIGCHLD))?;
        let listener = self.listener.map(AsFd::as_fd);
        let bridge = self.launch.bridge.as_ref();
        let sources = [
            self.channel.as_fd(),
            children.as_fd(),
            listener.unwrap_or(children.as_fd()),
            bridge.map_or(children.as_fd(), Bridge::requests),
        ];
        let reopened = self
            .launch
            .reopens
            .iter()
            .flat_map(|reopen| reopen.descriptors());
        process::close_all_but(sources.iter().map(AsRawFd::as_raw_fd).chain(reopened))?;
        loop {
            let mut polled = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
            let [has_mail, has_news, has_call, has_request] =
                polled.map(|fd| !fd.revents().is_empty());
            if has_news && let Some(end) = self.reap()? {
                return self.finish(end);
            }
            if has_mail {
                match self.channel.receive()? {
                    Some((Order::PassOn(signalled), _)) => self.pass_on(signalled),
                    Some((Order::KeepAlarm, alarm)) => self.keep(alarm)?,
                    None => return self.clear_up(false),
                }
            }
            if has_request && let Some(bridge) = bridge {
                bridge.answer()?;
            }
            if has_call && let Some(listener) = self.listener {
                group_signals::answer(listener);
            }
        }
    }

    fn keep(&mut self, alarm: Option<OwnedFd>) -> rustix::io::Result<()> {
        // The supervisor's stop signal may have wiped its copy of this, and will swallow those.
        if signal::is_pending(Set::only(libc::SIGCONT)) {
            self.pass_on(Signalled {
                signal: libc::SIGCONT,
                by_terminal: false,
            });
        }
        while self.is_stopped && signal::take_pending(STOPS).is_some() {}
        self.was_asked_to_stop = false;
        self.alarm = alarm.filter(|_| self.is_stopped);
        self.channel.send(Report::AlarmTaken)
    }

    /// Gives the tool's end, if it has come.
    fn reap(&mut self) -> rustix::io::Result<Option<Report>> {
        signal::take_pending(Set::only(libc::SIGCHLD));
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while let Some((pid, status)) = rustix::process::wait(options)? {
            if pid != self.tool {
                continue;
            } else if let Some(code) = status.exit_status() {
                return Ok(Some(Report::Exited { code: code as u8 }));
            } else if let Some(signal) = status.terminating_signal() {
                return Ok(Some(Report::Killed { signal }));
            }
            self.is_stopped = status.stopped();
            match status.stopping_signal() {
                Some(signal) => {
                    let was_asked =
                        self.was_asked_to_stop || signal::is_pending(Set::only(libc::SIGTSTP));
                    self.channel
                        .send(Report::Stopped(Stop { signal, was_asked }))?;
                }
                None => self.alarm = None,
            }
        }
        Ok(None)
    }

    /// A real init need only end.
    fn clear_up(&self, has_succeeded: bool) -> rustix::io::Result<()> {
        self.launch
            .guest
            .map_or(Ok(()), |guest| guest.clear_up(has_succeeded))
    }

    fn finish(&self, end: Report) -> rustix::io::Result<()> {
        self.clear_up(matches!(end, Report::Exited { code: 0 }))?;
        self.launch
            .reopens
            .iter()
            .try_for_each(|reopen| reopen.hand_back())?;
        for (index, (path, size)) in self.launch.discarded.iter().enumerate() {
            if size_of(path) != size.load(Relaxed) {
                self.channel.send(Report::Lost(index))?;
            }
        }
        self.channel.send(end)
    }

    /// The tool shares boks's process group, so a signal to the group has reached it already. Init
    /// is in that group too, and keeps its signals pending as the evidence.
    fn pass_on(
        &mut self,
        Signalled {
            signal,
            by_terminal,
        }: Signalled,
    ) {
        self.was_asked_to_stop |= signal == libc::SIGTSTP;
        let witnessed = signal != libc::SIGCHLD
            && signal::take_pending(Set::only(signal)).is_some_and(|seen| seen.sender == 0);
        // A stop and a SIGCONT wipe each other's evidence, and the later one must stand.
        let opposite = match signal {
            libc::SIGCONT => STOPS,
            _ if STOPS.has(signal) => Set::only(libc::SIGCONT),
            _ => Set::NONE,
        };
        if !witnessed && signal::is_pending(opposite) {
            return;
        }
        let tool = self.tool.as_raw_pid();
        let target = match (witnessed || by_terminal, process::group_of(tool)) {
            (false, _) => tool,
            // It made a group of its own, as `timeout` does. Run natively, it would lead the job.
            (true, Ok(group @ 1..)) => -group,
            (true, _) => return,
        };
        // It fails only if the tool has just ended, which is reported next.
        let _ = signal::send(target, signal);
    }
}
