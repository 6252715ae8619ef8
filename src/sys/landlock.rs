//! Landlock's three system calls. Rules are added between clone and exec, where the `landlock`
//! crate, which allocates, cannot be used.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Result;

use super::syscall;

pub const EXECUTE: u64 = 1 << 0;
pub const WRITE_FILE: u64 = 1 << 1;
pub const READ_FILE: u64 = 1 << 2;
pub const READ_DIR: u64 = 1 << 3;
/// Removing, and making anything but a device.
pub const CHANGE_FOLDER: u64 = 0b1_0111_1011 << 4;
pub const MAKE_DEVICE: u64 = 1 << 6 | 1 << 11;
/// From ABI 2.
pub const REFER: u64 = 1 << 13;
/// From ABI 9.
pub const RESOLVE_UNIX: u64 = 1 << 16;

/// Both from ABI 6.
pub const SCOPE_ABSTRACT_SOCKETS: u64 = 1 << 0;
pub const SCOPE_SIGNALS: u64 = 1 << 1;

/// Zero where Landlock is missing, switched off or filtered out.
pub fn abi() -> usize {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no memory.
    unsafe { syscall!(landlock_create_ruleset, 0, 0, VERSION) }.unwrap_or(0)
}

/// Denies the rights that it handles, except where a rule allows them.
pub struct Ruleset {
    fd: OwnedFd,
    handled: u64,
}

impl Ruleset {
    pub fn new(handled: u64, scopes: u64) -> Result<Self> {
        // Older kernels accept the longer structure while the fields that they lack are zero.
        let attributes = [handled, 0, scopes];
        // SAFETY: the pointer is to a live value of the size given, and the result is a new
        // descriptor.
        let fd = unsafe {
            let fd = syscall!(
                landlock_create_ruleset,
                &raw const attributes,
                size_of_val(&attributes),
                0
            )?;
            OwnedFd::from_raw_fd(fd as _)
        };
        Ok(Self { fd, handled })
    }

    /// Allows `rights` on a file, or on a folder and all below it.
    pub fn allow(&self, place: BorrowedFd, rights: u64) -> Result<()> {
        const PATH_BENEATH: u32 = 1;
        #[repr(C, packed)]
        struct Rule(u64, i32);

        if rights & self.handled == 0 {
            return Ok(());
        }
        let rule = Rule(rights & self.handled, place.as_raw_fd());
        // SAFETY: the pointer is to a live `landlock_path_beneath_attr`.
        unsafe {
            syscall!(
                landlock_add_rule,
                self.fd.as_raw_fd(),
                PATH_BENEATH,
                &raw const rule,
                0
            )
        }
        .map(drop)
    }
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Binds this process, and all that it starts, to a ruleset.
pub fn enforce(ruleset: BorrowedFd) -> Result<()> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(landlock_restrict_self, ruleset.as_raw_fd(), 0) }.map(drop)
}
