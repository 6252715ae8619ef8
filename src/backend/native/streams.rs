//! Keeps `< file` from granting more than reading.
//!
//! An inherited descriptor belongs to the host's writable mount, so through it a tool could change
//! the file's mode, or open it again for writing by way of `/proc`. The tool gets the same file
//! through a read-only mount instead.

use std::ffi::CString;
use std::fs::File;
use std::io::Seek;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use rustix::fs::{FileType, Mode, OFlags, SeekFrom, Stat};
use rustix::io::{Errno, FdFlags};
use rustix::mount::MountAttrFlags;
use rustix::path::DecInt;

use super::launch::c_string;
use super::mounting;
use crate::error::{Context, Error, Result};
use crate::sys::{self, inherited};

/// `/dev/null` and its kin, which root owns and could spoil for the whole machine.
const MEMORY_DEVICES: u32 = 1;

pub struct Reopen {
    pub number: RawFd,
    pub path: CString,
    flags: OFlags,
    identity: (u64, u64),
    /// In init: the caller's descriptor, the tool's, and the position at the start.
    opened: OnceLock<(OwnedFd, OwnedFd, u64)>,
}

/// Which of the standard streams and of `extras` need it.
pub fn to_reopen(extras: &[RawFd]) -> Result<Vec<Reopen>> {
    let mut reopens = Vec::new();
    for number in (0..3).chain(extras.iter().copied()) {
        let examined = || format!("cannot examine descriptor {number}");
        let stat = rustix::fs::fstat(inherited(number)).context(examined)?;
        let link = format!("/proc/self/fd/{number}");
        let is_ours = || stat.st_uid == rustix::process::geteuid().as_raw();
        let flags = || rustix::fs::fcntl_getfl(inherited(number)).context(examined);
        let exposed = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => {
                return Err(Error::new(format!("descriptor {number} is a folder"))
                    .hint("it would lead out of the sandbox; show the folder with --mount"));
            }
            // A file without a name is the caller's here-document, and nobody else's business.
            FileType::RegularFile => {
                stat.st_nlink > 0
                    && flags()? & OFlags::ACCMODE == OFlags::RDONLY
                    && (is_ours()
                        || rustix::fs::access(&link, rustix::fs::Access::WRITE_OK).is_ok())
            }
            FileType::CharacterDevice => {
                rustix::fs::major(stat.st_rdev) == MEMORY_DEVICES
                    && is_ours()
                    && rustix::io::fcntl_getfd(inherited(number)) != Ok(FdFlags::CLOEXEC)
            }
            _ => false,
        };
        let is_in_proc = || {
            rustix::fs::fstatfs(inherited(number))
                .is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC)
        };
        if exposed && is_in_proc() {
            replace_with_copy(number).context(examined)?;
        } else if exposed {
            // A device may have been opened in another mount namespace, under another name.
            let is_null = stat.st_rdev == rustix::fs::makedev(MEMORY_DEVICES, 3);
            reopens.push(Reopen {
                number,
                path: match is_null {
                    true => c"/dev/null".into(),
                    false => c_string(std::fs::read_link(link).context(examined)?)?,
                },
                flags: flags()? & (OFlags::ACCMODE | OFlags::NONBLOCK),
                identity: identity(&stat),
                opened: OnceLock::new(),
            });
        }
    }
    Ok(reopens)
}

/// Another process's files in `/proc` cannot be opened again from a new user namespace.
fn replace_with_copy(number: RawFd) -> std::io::Result<()> {
    let mut copy = File::from(rustix::fs::memfd_create(
        "input",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    std::io::copy(
        &mut File::from(inherited(number).try_clone_to_owned()?),
        &mut copy,
    )?;
    copy.rewind()?;
    Ok(sys::process::replace_inherited(number, copy.as_fd())?)
}

/// Gives this process nothing to read, and `output` to write to.
pub fn redirect(output: std::os::fd::BorrowedFd) -> rustix::io::Result<()> {
    let (nothing, _) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
    let output = rustix::io::fcntl_dupfd_cloexec(output, 3)?;
    let mut streams = (0..).zip([&nothing, &output, &output]);
    streams.try_for_each(|(number, fd)| sys::process::replace_inherited(number, fd.as_fd()))
}

fn identity(stat: &Stat) -> (u64, u64) {
    match stat.st_rdev {
        0 => (stat.st_dev, stat.st_ino),
        device => (device, 0),
    }
}

impl Reopen {
    /// `own` is `/proc/self`.
    pub fn perform(&self, own: &OwnedFd) -> rustix::io::Result<()> {
        let tree = mounting::clone_host_tree(&self.path)?;
        sys::mount::restrict(tree.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY)?;
        if identity(&rustix::fs::fstat(&tree)?) != self.identity {
            return Err(Errno::STALE);
        }
        let fds = rustix::fs::openat(own, c"fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let flags = self.flags | OFlags::CLOEXEC;
        let file = rustix::fs::openat(fds, DecInt::from_fd(&tree), flags, Mode::empty())?;
        let callers = rustix::io::fcntl_dupfd_cloexec(inherited(self.number), 3)?;
        let position = rustix::fs::tell(&callers).unwrap_or(0);
        if position > 0 {
            rustix::fs::seek(&file, SeekFrom::Start(position))?;
        }
        sys::process::replace_inherited(self.number, file.as_fd())?;
        self.opened
            .set((callers, file, position))
            .map_err(|_| Errno::ALREADY)
    }

    /// What init keeps open for [`Self::hand_back`].
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> + Clone {
        let opened = self.opened.get().into_iter();
        opened.flat_map(|(callers, file, _)| [callers.as_raw_fd(), file.as_raw_fd()])
    }

    /// Lets the caller's next command go on where the tool stopped: `(head -n1; cat) < file`.
    pub fn hand_back(&self) -> rustix::io::Result<()> {
        let Some((callers, file, start)) = self.opened.get() else {
            return Ok(());
        };
        match rustix::fs::tell(file) {
            Ok(end) if end != *start => rustix::fs::seek(callers, SeekFrom::Start(end)).map(drop),
            _ => Ok(()),
        }
    }
}
