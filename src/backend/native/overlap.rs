//! Makes the two halves of the set-up really run side by side.
//!
//! The scheduler leaves a new process on its parent's CPU for longer than the whole set-up takes.

use rustix::io::Result;
use rustix::process::Pid;
use rustix::thread::{self, CpuSet};

/// A process that is kept off this CPU for now.
pub struct SentAway {
    process: Pid,
    allowed: CpuSet,
}

/// `None` if there is no other CPU, or the kernel declines. That only costs time.
pub fn send_away(process: Pid) -> Option<SentAway> {
    let allowed = thread::sched_getaffinity(None).ok()?;
    let mut others = allowed;
    others.unset(crate::sys::process::current_cpu().ok()?);
    thread::sched_setaffinity(Some(process), &others).ok()?;
    Some(SentAway { process, allowed })
}

impl SentAway {
    /// Gives it back all the CPUs that the caller of boks had.
    pub fn release(self) -> Result<()> {
        thread::sched_setaffinity(Some(self.process), &self.allowed)
    }
}
