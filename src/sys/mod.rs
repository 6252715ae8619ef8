//! All of boks's unsafe code: thin wrappers over the system calls that rustix lacks.
//!
//! Whatever may run between clone and exec makes raw system calls rather than going through libc,
//! whose `errno` the sandbox's first two processes would share.

#![allow(unsafe_code)]

pub mod child;
pub mod entry;
#[cfg(target_os = "linux")]
pub mod landlock;
#[cfg(target_os = "linux")]
pub mod mount;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod seccomp;
#[cfg(target_os = "linux")]
pub mod signal;

/// Makes a system call and gives a `rustix::io::Result<usize>`.
#[cfg(target_os = "linux")]
macro_rules! syscall {
    ($name:ident $(, $arg:expr)*) => {
        syscalls::syscall!(syscalls::Sysno::$name $(, $arg)*)
            .map_err(|errno| rustix::io::Errno::from_raw_os_error(errno.into_raw()))
    };
}
#[cfg(target_os = "linux")]
use syscall;

/// Opens a folder to start paths from. On Linux that needs no right to read it.
#[cfg(target_os = "linux")]
pub const OPEN_PLACE: rustix::fs::OFlags =
    rustix::fs::OFlags::PATH.union(rustix::fs::OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
pub const OPEN_PLACE: rustix::fs::OFlags = rustix::fs::OFlags::CLOEXEC;

/// Looks at a descriptor that the caller of boks left open.
pub fn inherited(fd: std::os::fd::RawFd) -> std::os::fd::BorrowedFd<'static> {
    assert!(fd >= 0);
    // SAFETY: nothing in boks owns an inherited descriptor, so none is closed under the borrow.
    // If the number is not open, calls on it fail with EBADF.
    unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) }
}
