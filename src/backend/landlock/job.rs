//! Boks's place in the shell's job: it stops once the tool has stopped, and no sooner.

use libc::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Result, retry_on_intr};
use rustix::process::{Pid, WaitId, WaitIdOptions as Wanted, WaitIdStatus};

use crate::sys::signal::{self, Set};

const WATCHED: Set = Set::only(SIGCHLD).with(SIGTSTP).with(SIGTTIN).with(SIGTTOU);

/// Returns when the `tool`, which shares boks's process group, has ended. It is not reaped.
///
/// Call this after the exec: boks cannot stop along with a child that it is still starting.
pub fn follow(tool: Pid) -> Result<()> {
    let (mask, arrivals) = (signal::set_mask(WATCHED)?, signal::watch(WATCHED)?);
    let mut asked = None;
    loop {
        let news = news(tool, Wanted::EXITED | Wanted::STOPPED | Wanted::NOWAIT)?;
        while let Some(arrival) = signal::take_pending(WATCHED.without(SIGCHLD)) {
            asked = Some(arrival.signal);
            // The terminal's has reached the tool by itself.
            if arrival.code != libc::SI_KERNEL {
                signal::send(tool.as_raw_pid(), arrival.signal)?;
            }
        }
        match news.map(|news| news.stopping_signal()) {
            // A SIGSTOP out of the blue is a debugger's, which will continue the tool alone.
            Some(Some(stop)) => match asked.take().or((stop != SIGSTOP).then_some(stop)) {
                Some(stop) => stop_too(tool, stop)?,
                None => drop(self::news(tool, Wanted::STOPPED)?),
            },
            Some(None) => return signal::set_mask(mask).map(drop),
            None => {
                retry_on_intr(|| poll(&mut [PollFd::new(&arrivals, PollFlags::IN)], None))?;
                signal::take_pending(Set::only(SIGCHLD));
            }
        }
    }
}

fn stop_too(tool: Pid, stop: i32) -> Result<()> {
    // Queued before the last look at the tool, so that any later SIGCONT removes or ends it.
    signal::set_mask(Set::ALL)?;
    signal::raise(stop)?;
    if news(tool, Wanted::STOPPED)?.is_some() {
        signal::admit_raised_stop(stop)?;
        // Without news, only boks was continued.
        if news(tool, Wanted::CONTINUED | Wanted::STOPPED | Wanted::NOWAIT)?.is_none() {
            signal::send(tool.as_raw_pid(), SIGCONT)?;
        }
    } else {
        signal::take_pending(Set::only(stop));
    }
    signal::set_mask(WATCHED).map(drop)
}

fn news(tool: Pid, wanted: Wanted) -> Result<Option<WaitIdStatus>> {
    match rustix::process::waitid(WaitId::Pid(tool), wanted | Wanted::NOHANG) {
        // It has ended, and that was not asked about.
        Err(rustix::io::Errno::CHILD) if !wanted.contains(Wanted::EXITED) => Ok(None),
        news => news,
    }
}
