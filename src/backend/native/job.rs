//! Boks's place in the shell's job: it stops when the tool has, and goes on when the tool does.
//!
//! The news of a stop takes a moment to travel, and the tool may go on meanwhile. So boks hands
//! init an *alarm*: the end of a pipe whose closing sends boks a SIGCONT. Init closes it when
//! the tool goes on. Boks queues its own stop signal beforehand, blocked, so that a SIGCONT at
//! any later time either removes the signal or ends the stop. It lets the signal through once init
//! has answered, and so has dealt with every signal that boks passed on before.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use libc::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::io::{Errno, Result};
use rustix::pipe::PipeFlags;
use rustix::process::Pid;

use super::wire::{Channel, Order, Stop};
use crate::sys::signal::{self, Set};
use crate::sys::{inherited, process};

/// The stop signals that can be blocked.
pub const STOPS: Set = Set::only(SIGTSTP).with(SIGTTIN).with(SIGTTOU);

pub struct Job {
    /// The terminal, if boks started in its foreground.
    foreground: Option<OwnedFd>,
    /// The stop signal and the alarm's other end, until init has answered.
    queued: Option<(i32, OwnedFd)>,
}

impl Job {
    pub fn new() -> Self {
        // The last is stderr, which boks keeps.
        let terminal = (0..3).rev().map(inherited).find(|&fd| is_foreground_on(fd));
        Self {
            foreground: terminal.and_then(|fd| fd.try_clone_to_owned().ok()),
            queued: None,
        }
    }

    /// Meanwhile boks's signals have to stay pending.
    pub fn is_about_to_stop(&self) -> bool {
        self.queued.is_some()
    }

    pub fn prepare_to_stop(
        &mut self,
        Stop { signal, was_asked }: Stop,
        channel: &Channel,
    ) -> Result<()> {
        // Init's answer will be about this stop too.
        if self.is_about_to_stop() {
            return Ok(());
        }
        let (bell, alarm) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        signal::continue_on_hang_up(bell.as_fd())?;
        // An editor reads Ctrl-Z as a key and stops "its group", of which it can reach only the
        // inside. The shell gets the terminal back only when the whole job has stopped.
        let stops_job = signal == SIGTSTP
            && !was_asked
            && (self.foreground.as_ref()).is_some_and(|fd| is_foreground_on(fd.as_fd()));
        // A stop signal would wipe a SIGCONT that boks has yet to read.
        if signal::is_pending(Set::only(SIGCONT)) {
            return Ok(());
        }
        if stops_job {
            signal::send(0, signal)?;
        }
        // A SIGSTOP cannot be queued, so it could come just after the alarm and last for good.
        let signal = if STOPS.has(signal) { signal } else { SIGTSTP };
        signal::raise(signal)?;
        self.queued = Some((signal, bell));
        // If init has gone, the channel says so next.
        let _ = channel.send_with(Order::KeepAlarm, &[alarm.as_fd()]);
        Ok(())
    }

    /// Stops as the tool has, until someone continues either of them. All signals are blocked.
    pub fn stop_if(&mut self, is_still_stopped: bool) -> Result<()> {
        match self.queued.take().filter(|_| is_still_stopped) {
            Some((signal, _bell)) => signal::admit_raised_stop(signal),
            None => Ok(()),
        }
    }

    /// A shell in the sandbox takes the terminal, and cannot name our group to give it back.
    pub fn take_back_terminal(&self) {
        let Some(terminal) = &self.foreground else {
            return;
        };
        let is_dead =
            |group: Pid| rustix::process::test_kill_process_group(group) == Err(Errno::SRCH);
        if rustix::termios::tcgetpgrp(terminal).is_ok_and(is_dead) {
            // The terminal may have hung up, and then nobody needs it.
            let _ = rustix::termios::tcsetpgrp(terminal, rustix::process::getpgrp());
        }
    }
}

pub fn is_foreground_on(terminal: BorrowedFd) -> bool {
    rustix::termios::tcgetpgrp(terminal)
        .is_ok_and(|group| process::group_of(0) == Ok(group.as_raw_pid()))
}
