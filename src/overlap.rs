//! Makes short pieces of work really run side by side.
//!
//! The scheduler may leave a new process or thread on its parent's CPU for longer than a whole
//! start takes.

use rustix::io::Result;
use rustix::process::Pid;
use rustix::thread::{self, CpuSet};

use crate::sys::process::current_cpu;

/// A process or thread that is kept off a CPU for now.
pub struct SentAway {
    task: Pid,
    allowed: CpuSet,
}

/// From this CPU. `None` if there is no other, or the kernel declines. That only costs time.
pub fn send_away(task: Pid) -> Option<SentAway> {
    keep_off(current_cpu().ok()?, task)
}

fn keep_off(cpu: usize, task: Pid) -> Option<SentAway> {
    let allowed = thread::sched_getaffinity(None).ok()?;
    let mut others = allowed;
    others.unset(cpu);
    thread::sched_setaffinity(Some(task), &others).ok()?;
    Some(SentAway { task, allowed })
}

impl SentAway {
    /// Gives it back all the CPUs that the caller of boks had.
    pub fn release(self) -> Result<()> {
        thread::sched_setaffinity(Some(self.task), &self.allowed)
    }
}

/// Runs `work` on this thread and on up to `helpers` more, as there are CPUs for.
pub fn share(helpers: usize, work: impl Fn() + Sync) {
    if helpers == 0 {
        return work();
    }
    let spare = std::thread::available_parallelism().map_or(0, |cpus| cpus.get() - 1);
    let own_cpu = current_cpu();
    let help = || {
        let _ = own_cpu.map(|cpu| keep_off(cpu, thread::gettid()));
        work();
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers.min(spare) {
            // Without the thread, the others do its part.
            let _ = std::thread::Builder::new().spawn_scoped(scope, help);
            // It has to run here once, to leave.
            std::thread::yield_now();
        }
        work();
    });
}
