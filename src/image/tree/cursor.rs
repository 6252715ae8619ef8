//! Walking within a root as if it were `/`, one name at a time and from descriptors, so that no
//! symlink in an image leads outside.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::image::layer::{Time, permissions};
use crate::image::limits::{Budget, MAX_DEPTH};

/// As in Linux.
const MAX_SYMLINKS: usize = 40;

/// What to do where a path has no folder.
#[derive(Clone, Copy)]
pub enum Missing<'a> {
    Stop,
    Create(&'a Budget),
}

/// The real folders from the root down to the current one. They stay open, because a layer's next
/// entry is mostly close to its last. Only the current folder is ever changed, so none goes stale.
pub struct Cursor {
    root: OwnedFd,
    open: Vec<Level>,
}

struct Level {
    name: Vec<u8>,
    folder: OwnedFd,
    /// Put back on leaving, since adding to a folder moves it.
    modified: Time,
}

impl Cursor {
    pub fn new(root: OwnedFd) -> Self {
        let open = Vec::new();
        Self { root, open }
    }

    /// A second cursor, at the root.
    pub fn fork(&self) -> io::Result<Self> {
        self.root.try_clone().map(Self::new)
    }

    pub fn folder(&self) -> BorrowedFd<'_> {
        let current = self.open.last().map(|level| &level.folder);
        current.unwrap_or(&self.root).as_fd()
    }

    /// Moves to the folder at `path`, and says whether there is one.
    pub fn enter(&mut self, path: &[u8], missing: Missing<'_>) -> io::Result<bool> {
        let (mut path, mut start) = (std::borrow::Cow::Borrowed(path), 0);
        let (mut depth, mut symlinks) = (0_usize, 0);
        while start < path.len() {
            let rest = &path[start..];
            let name = rest.split(|&byte| byte == b'/').next().unwrap_or(rest);
            start += name.len() + 1;
            match name {
                b"" | b"." => {}
                b".." => depth = depth.saturating_sub(1),
                _ if self.open.get(depth).is_some_and(|level| level.name == name) => depth += 1,
                _ => {
                    self.leave_to(depth)?;
                    match self.descend(name, missing)? {
                        Step::Entered => depth += 1,
                        Step::Nothing => return Ok(false),
                        Step::Symlink(target) => {
                            symlinks += 1;
                            if symlinks > MAX_SYMLINKS {
                                return Err(Errno::LOOP.into());
                            }
                            if target.starts_with(b"/") {
                                depth = 0;
                            }
                            (path, start) = ([&target, &rest[name.len()..]].concat().into(), 0);
                        }
                    }
                }
            }
        }
        self.leave_to(depth)?;
        Ok(true)
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the field types differ between platforms"
    )]
    fn descend(&mut self, name: &[u8], missing: Missing<'_>) -> io::Result<Step> {
        let parent = self.folder();
        let folder = match open_folder(parent, name) {
            Ok(folder) => folder,
            Err(errno @ (Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {
                if let Ok(target) = rustix::fs::readlinkat(parent, name, Vec::new()) {
                    return Ok(Step::Symlink(target.into_bytes()));
                }
                let Missing::Create(budget) = missing else {
                    return Ok(Step::Nothing);
                };
                budget.spend(0, 1)?;
                if errno != Errno::NOENT {
                    rustix::fs::unlinkat(parent, name, AtFlags::empty())?;
                }
                rustix::fs::mkdirat(parent, name, Mode::RWXU)?;
                rustix::fs::chmodat(parent, name, permissions(0o755), AtFlags::empty())?;
                open_folder(parent, name)?
            }
            Err(errno) => return Err(errno.into()),
        };
        if self.open.len() == MAX_DEPTH {
            let message = format!("folders nest past the limit of {MAX_DEPTH}");
            return Err(io::Error::other(message));
        }
        let stat = rustix::fs::fstat(&folder)?;
        self.open.push(Level {
            name: name.into(),
            folder,
            modified: Time {
                seconds: stat.st_mtime as i64,
                nanoseconds: stat.st_mtime_nsec as u32,
            },
        });
        Ok(Step::Entered)
    }

    pub fn leave_to(&mut self, depth: usize) -> io::Result<()> {
        for level in self.open.drain(depth..) {
            rustix::fs::futimens(&level.folder, &level.modified.into())?;
        }
        Ok(())
    }
}

enum Step {
    Entered,
    Nothing,
    Symlink(Vec<u8>),
}

/// Never through a symlink.
pub fn open_folder(parent: BorrowedFd<'_>, name: &[u8]) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}
