//! Init while the tool runs: it reaps, passes on signals, and reports the tool's stops and end.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, WaitOptions};

use super::bridge::Bridge;
use super::job::STOPS;
use super::wire::{Channel, Order, Report, Signalled, Stop};
use super::{Launch, group_signals};
use crate::sys::seccomp::Listener;
use crate::sys::signal::{self, Set};
use crate::sys::{entry, process};

/// A signal meant for boks by name must not come here too: see `Watch::pass_on`.
pub fn disguise() -> rustix::io::Result<()> {
    entry::blank_command_line();
    rustix::thread::set_name(c"sandbox-init")
}

/// In a tmpfs even a folder's size tells how much is in it.
pub fn size_of(path: &CStr) -> i64 {
    rustix::fs::lstat(path).map_or(-1, |stat| stat.st_size)
}

pub struct Watch<'a> {
    launch: &'a Launch<'a>,
    channel: &'a Channel,
    tool: Pid,
    listener: Option<&'a Listener>,
    was_asked_to_stop: bool,
    /// The signal that the tool is stopped by.
    stop: Option<i32>,
    /// Whether what is pending here has overruled a signal, with no sign since that it was recent.
    doubts_evidence: bool,
    /// Closing it wakes the supervisor: see `job`.
    alarm: Option<OwnedFd>,
}

impl<'a> Watch<'a> {
    pub fn new(
        launch: &'a Launch,
        channel: &'a Channel,
        tool: Pid,
        listener: Option<&'a Listener>,
    ) -> Self {
        Self {
            launch,
            channel,
            tool,
            listener,
            was_asked_to_stop: false,
            stop: None,
            doubts_evidence: false,
            alarm: None,
        }
    }

    /// Returns when the tool or the supervisor has ended.
    pub fn serve(&mut self) -> rustix::io::Result<()> {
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
            // An order is judged by the tool's state, which changes some time before SIGCHLD comes.
            if (has_news || has_mail)
                && let Some(end) = self.reap()?
            {
                return self.finish(end);
            }
            if has_mail {
                match self.channel.receive()? {
                    Some((Order::PassOn(signalled), _)) => self.pass_on(signalled)?,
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
        let was_continued = signal::is_pending(Set::only(libc::SIGCONT));
        if was_continued {
            self.pass_on(Signalled {
                signal: libc::SIGCONT,
                by_terminal: false,
            })?;
        }
        while self.stop.is_some() && signal::take_pending(STOPS).is_some() {}
        (self.was_asked_to_stop, self.doubts_evidence) = (false, false);
        self.alarm = alarm;
        self.channel.send(Report::AlarmTaken {
            is_still_stopped: self.stop.is_some(),
            was_continued,
        })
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
            (self.stop, self.alarm) = (status.stopping_signal(), None);
            self.report_stop()?;
        }
        Ok(None)
    }

    fn report_stop(&self) -> rustix::io::Result<()> {
        let was_asked = || self.was_asked_to_stop || signal::is_pending(Set::only(libc::SIGTSTP));
        self.stop.map_or(Ok(()), |signal| {
            let was_asked = was_asked();
            self.channel
                .send(Report::Stopped(Stop { signal, was_asked }))
        })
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
    ) -> rustix::io::Result<()> {
        self.was_asked_to_stop |= signal == libc::SIGTSTP;
        let witnessed = signal != libc::SIGCHLD
            && signal::take_pending(Set::only(signal)).is_some_and(|seen| seen.sender == 0);
        if witnessed {
            self.doubts_evidence = false;
        } else if self.is_overruled(signal) {
            return Ok(());
        }
        // This wiped the SIGCONT that woke boks, so the tool has not moved, and has no news to give.
        if STOPS.has(signal) && self.alarm.take().is_some() {
            self.report_stop()?;
        }
        let tool = self.tool.as_raw_pid();
        let target = match (witnessed || by_terminal, process::group_of(tool)) {
            (false, _) => tool,
            // It made a group of its own, as `timeout` does. Run natively, it would lead the job.
            (true, Ok(group @ 1..)) => -group,
            (true, _) => return Ok(()),
        };
        // It fails only if the tool has just ended, which is reported next.
        let _ = signal::send(target, signal);
        if let Some((opposite, undo)) = opposite_of(signal)
            && signal::is_pending(opposite)
        {
            // The job got that just now, and the tool perhaps first.
            let _ = signal::send(target, undo);
        }
        Ok(())
    }

    /// A stop and a SIGCONT wipe each other's evidence, and the later one must stand. But evidence
    /// that was sent to init alone never goes, so it counts only once.
    fn is_overruled(&mut self, signal: i32) -> bool {
        let Some((opposite, _)) = opposite_of(signal) else {
            return false;
        };
        if std::mem::take(&mut self.doubts_evidence) {
            signal::take_pending(opposite);
        }
        self.doubts_evidence = signal::is_pending(opposite);
        self.doubts_evidence
    }
}

/// The signals that wipe `signal` while it is pending, and one to stand for them.
fn opposite_of(signal: i32) -> Option<(Set, i32)> {
    match signal {
        libc::SIGCONT => Some((STOPS, libc::SIGTSTP)),
        _ => STOPS
            .has(signal)
            .then_some((Set::only(libc::SIGCONT), libc::SIGCONT)),
    }
}
