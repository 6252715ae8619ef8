//! Ordinary child processes: what they do before exec, and passing signals on to them.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use rustix::process::Pid;

/// Has the child call `prepare` between fork and exec, where it must not allocate or lock.
pub fn before_exec(
    command: &mut Command,
    prepare: impl Fn() -> rustix::io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: the closures in boks make system calls on values that were prepared beforehand.
    unsafe { command.pre_exec(move || prepare().map_err(io::Error::from)) };
}

/// Calls `start` with every signal blocked, so that a thread which it starts never gets one.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: zero is valid for a set, all pointers are to live ones, and only a bad `how` fails.
    unsafe {
        let (mut all, mut before): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let started = start();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        started
    }
}

const FORWARDED: [c_int; 8] = [
    SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
];

static TARGET: AtomicI32 = AtomicI32::new(0);
static LAST: AtomicI32 = AtomicI32::new(0);
static SHARES_GROUP: AtomicBool = AtomicBool::new(false);

/// While it lives, the signals that boks gets go to one child. Ignored ones stay ignored.
pub struct Forwarding(Vec<(c_int, libc::sigaction)>);

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes a valid structure.
    let has_sender = unsafe { (*info).si_pid() } != 0;
    let by_terminal = !has_sender && matches!(signal, SIGINT | SIGQUIT | SIGWINCH);
    if signal != SIGWINCH {
        LAST.store(signal, SeqCst);
    }
    if !(by_terminal && SHARES_GROUP.load(SeqCst)) {
        send_on(signal);
    }
}

fn send_on(signal: c_int) {
    if let target @ 1.. = TARGET.load(SeqCst) {
        // SAFETY: no memory is passed, and the call is allowed in a handler.
        unsafe { libc::kill(target, signal) };
    }
}

impl Forwarding {
    /// Call this before starting the child, so that no signal ends boks alone.
    pub fn begin(shares_group: bool) -> Self {
        SHARES_GROUP.store(shares_group, SeqCst);
        LAST.store(0, SeqCst);
        // SAFETY: zero is valid for the structure, and the handler uses only atomics and `kill`.
        let replace = |signal| unsafe {
            let (mut old, mut new): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            new.sa_sigaction = forward as *const () as usize;
            new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, std::ptr::null(), &mut old);
            if old.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &new, std::ptr::null_mut());
            }
            (signal, old)
        };
        Self(FORWARDED.map(replace).into())
    }

    /// Also passes on what came before the child was there.
    pub fn aim_at(&self, child: Pid) {
        let early = self.last();
        TARGET.store(child.as_raw_pid(), SeqCst);
        early.into_iter().for_each(send_on);
    }

    pub fn last(&self) -> Option<c_int> {
        Some(LAST.load(SeqCst)).filter(|&signal| signal != 0)
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        TARGET.store(0, SeqCst);
        for (signal, old) in &self.0 {
            // SAFETY: this is the action that the signal had before.
            unsafe { libc::sigaction(*signal, old, std::ptr::null_mut()) };
        }
    }
}
