//! Installing seccomp filters, and answering the calls that one hands over.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Result;

use super::syscall;

pub type Instruction = libc::sock_filter;

pub const fn op(code: u16, jt: u8, jf: u8, k: u32) -> Instruction {
    Instruction { code, jt, jf, k }
}

pub fn install(program: &[Instruction]) -> Result<()> {
    install_with(program, 0).map(drop)
}

fn install_with(program: &[Instruction], flags: libc::c_ulong) -> Result<usize> {
    let header = libc::sock_fprog {
        len: program
            .len()
            .try_into()
            .map_err(|_| rustix::io::Errno::TOOBIG)?,
        filter: program.as_ptr().cast_mut(),
    };
    // SAFETY: the header describes a live slice, which the kernel only reads.
    unsafe {
        syscall!(
            seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const header
        )
    }
}

/// Receives the calls for which a filter returns `SECCOMP_RET_USER_NOTIF`.
pub struct Listener(OwnedFd);

impl Listener {
    pub fn install(program: &[Instruction]) -> Result<Self> {
        let fd = install_with(program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
        // SAFETY: with that flag the result is a new descriptor.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as _) }))
    }

    pub fn receive(&self) -> Result<libc::seccomp_notif> {
        // SAFETY: zero is valid for the structure, and the request takes a pointer to one.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            syscall!(
                ioctl,
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &raw mut call
            )?;
            Ok(call)
        }
    }

    /// Makes the call return `result` without running it.
    pub fn answer(&self, call: &libc::seccomp_notif, result: Result<()>) -> Result<()> {
        self.respond(
            call,
            result.err().map_or(0, |errno| -errno.raw_os_error()),
            0,
        )
    }

    /// Lets the kernel run the call.
    pub fn pass(&self, call: &libc::seccomp_notif) -> Result<()> {
        self.respond(call, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)
    }

    fn respond(&self, call: &libc::seccomp_notif, error: i32, flags: u32) -> Result<()> {
        let response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: the request takes a pointer to this structure.
        unsafe {
            syscall!(
                ioctl,
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const response
            )
        }
        .map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
