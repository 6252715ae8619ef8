//! Signals as plain numbers, real-time ones included.

use std::ffi::c_int;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Result;

use super::syscall;

/// The kernel's signal set.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Set(u64);

impl Set {
    pub const ALL: Self = Self(!0);

    pub const NONE: Self = Self(0);

    pub const fn with(self, signal: c_int) -> Self {
        Self(self.0 | Self::only(signal).0)
    }

    pub const fn only(signal: c_int) -> Self {
        Self(1 << (signal - 1))
    }

    pub const fn has(self, signal: c_int) -> bool {
        self.0 & Self::only(signal).0 != 0
    }

    pub const fn without(self, signal: c_int) -> Self {
        Self(self.0 & !Self::only(signal).0)
    }
}

/// What is known of a signal that was taken from the queue.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub signal: c_int,
    /// An `SI_*` value.
    pub code: c_int,
    /// Zero for the kernel and for a sender outside this pid namespace.
    pub sender: libc::pid_t,
}

/// Blocks exactly `set`, and returns what was blocked before.
pub fn set_mask(set: Set) -> Result<Set> {
    let mut old = Set(0);
    // SAFETY: both pointers are to live sets of the size given.
    unsafe {
        syscall!(
            rt_sigprocmask,
            libc::SIG_SETMASK,
            &raw const set,
            &raw mut old,
            size_of::<Set>()
        )
    }?;
    Ok(old)
}

pub fn restore_default(signal: c_int) -> Result<()> {
    dispose(signal, libc::SIG_DFL)
}

pub fn ignore(signal: c_int) -> Result<()> {
    dispose(signal, libc::SIG_IGN)
}

fn dispose(signal: c_int, disposition: libc::sighandler_t) -> Result<()> {
    let action = [disposition, 0, 0, 0];
    // SAFETY: the kernel's `sigaction` is four words on both architectures, the handler first.
    unsafe { syscall!(rt_sigaction, signal, &raw const action, 0, size_of::<Set>()) }.map(drop)
}

/// A descriptor that is readable while a signal of `set` is pending.
pub fn watch(set: Set) -> Result<OwnedFd> {
    // SAFETY: the pointer is to a live set of the size given, and the result is a new descriptor.
    unsafe {
        let fd = syscall!(
            signalfd4,
            -1isize,
            &raw const set,
            size_of::<Set>(),
            libc::SFD_CLOEXEC
        )?;
        Ok(OwnedFd::from_raw_fd(fd as _))
    }
}

/// Whether a blocked signal of `set` is waiting. It stays so.
pub fn is_pending(set: Set) -> bool {
    let mut pending = Set::NONE;
    // SAFETY: the pointer is to a live set of the size given.
    let asked = unsafe { syscall!(rt_sigpending, &raw mut pending, size_of::<Set>()) };
    asked.is_ok() && pending.0 & set.0 != 0
}

/// Takes one pending, blocked signal of `set` without waiting.
pub fn take_pending(set: Set) -> Option<Arrival> {
    // SAFETY: all pointers are to live values, zero is valid for both structures, and the sender's
    // field is an integer whichever member of the union the kernel filled in.
    unsafe {
        let (mut info, now) = (zeroed::<libc::siginfo_t>(), zeroed::<libc::timespec>());
        syscall!(
            rt_sigtimedwait,
            &raw const set,
            &raw mut info,
            &raw const now,
            size_of::<Set>()
        )
        .ok()?;
        Some(Arrival {
            signal: info.si_signo,
            code: info.si_code,
            sender: info.si_pid(),
        })
    }
}

/// `kill(2)`, with its meanings for zero and negative targets.
pub fn send(target: libc::pid_t, signal: c_int) -> Result<()> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(kill, target, signal) }.map(drop)
}

/// Sends `signal` to this thread, where it does not merge with one sent to the process.
pub fn raise(signal: c_int) -> Result<()> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(tkill, rustix::thread::gettid().as_raw_pid(), signal) }.map(drop)
}

/// With all signals blocked, lets through the stop signal that [`raise`] queued, and no later one.
///
/// Merely unblocking it would leave it unblocked until this thread runs again after the stop. But
/// the kernel takes a thread's own signals first, lowest first, and blocks all for a handler.
pub fn admit_raised_stop(stop: c_int) -> Result<()> {
    const LATCH: c_int = libc::SIGVTALRM;
    extern "C" fn do_nothing(_: c_int) {}

    let admitted = Set::ALL.without(stop).without(LATCH);
    // SAFETY: zero is valid for both structures, all pointers are to live values, and the handler
    // touches nothing. `sigaction` fails only for a bad signal, and the wait always "fails".
    unsafe {
        let (mut latch, mut before): (libc::sigaction, libc::sigaction) = zeroed();
        latch.sa_sigaction = do_nothing as *const () as usize;
        libc::sigfillset(&raw mut latch.sa_mask);
        libc::sigaction(LATCH, &raw const latch, &raw mut before);
        let raised = raise(LATCH);
        if raised.is_ok() {
            let _ = syscall!(rt_sigsuspend, &raw const admitted, size_of::<Set>());
        }
        libc::sigaction(LATCH, &raw const before, std::ptr::null_mut());
        raised
    }
}

/// Has the kernel send this process a SIGCONT when the other end of `pipe` is closed.
pub fn continue_on_hang_up(pipe: BorrowedFd) -> Result<()> {
    const F_SETSIG: c_int = 10;
    let (fd, me) = (pipe.as_raw_fd(), rustix::process::getpid().as_raw_pid());
    // SAFETY: these commands take integers.
    unsafe {
        syscall!(fcntl, fd, F_SETSIG, libc::SIGCONT)?;
        syscall!(fcntl, fd, libc::F_SETOWN, me)?;
        syscall!(fcntl, fd, libc::F_SETFL, libc::O_ASYNC).map(drop)
    }
}
