//! Standing in for an ordinary child process: passing signals on, and ending as it ends.

use std::io;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::Exit;
use crate::sys::child::Forwarding;

pub struct Attended {
    pub child: Child,
    forwarding: Forwarding,
}

impl Attended {
    /// A child that `shares_group` with boks gets the terminal's signals by itself.
    pub fn spawn(command: &mut Command, shares_group: bool) -> io::Result<Self> {
        let forwarding = Forwarding::begin(shares_group);
        let child = command.spawn()?;
        forwarding.aim_at(Pid::from_child(&child));
        Ok(Self { child, forwarding })
    }

    /// Also gives the last signal that boks itself got meanwhile.
    pub fn wait(self) -> io::Result<(Exit, Option<i32>)> {
        let child = Pid::from_child(&self.child);
        loop {
            // Ctrl-Z stops boks too, perhaps with the news in hand, which is stale after `fg`.
            let news = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
            rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(child), news))?;
            let wait = || {
                rustix::process::waitpid(Some(child), WaitOptions::UNTRACED | WaitOptions::NOHANG)
            };
            let Some((_, status)) = rustix::io::retry_on_intr(wait)? else {
                continue;
            };
            let code = status.exit_status().map(|code| Exit::Code(code as u8));
            if let Some(exit) = code.or(status.terminating_signal().map(Exit::Signal)) {
                return Ok((exit, self.forwarding.last()));
            }
            // It has stopped, and the shell takes the terminal back only once boks has too.
            if status.stopping_signal() != Some(libc::SIGSTOP) {
                rustix::process::kill_process(rustix::process::getpid(), Signal::TSTP)?;
                rustix::process::kill_process(child, Signal::CONT)?;
            }
        }
    }
}
