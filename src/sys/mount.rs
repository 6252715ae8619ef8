//! Changing a mount's attributes.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;
use rustix::mount::MountAttrFlags;

use super::syscall;

/// Adds `attributes` to a mount and all below it, and cuts them off from later mounts on the host.
/// Nothing is cleared: the kernel locks the flags that a mount came with.
pub fn restrict(tree: BorrowedFd, attributes: MountAttrFlags) -> Result<()> {
    #[allow(
        clippy::useless_conversion,
        reason = "the constant's type differs between platforms"
    )]
    let request = libc::mount_attr {
        attr_set: attributes.bits().into(),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE.into(),
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the path is a C string, and the pointer is to a live value of the size given.
    unsafe {
        syscall!(
            mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const request,
            size_of_val(&request)
        )
    }
    .map(drop)
}
