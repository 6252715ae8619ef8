//! Stacking layers into one root. Files are hard links to the layers' own, so they are replaced
//! by unlinking and never written to.

mod cursor;

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use self::cursor::{Cursor, Missing, open_folder};
use super::layer::{Change, Layer, Time, permissions};
use super::limits::Budget;

/// What every sandbox mounts something on. Having them in the root saves mounts at each start.
const MOUNT_FOLDERS: [&str; 10] = [
    "boks", "dev", "etc", "home", "proc", "run", "sys", "tmp", "var", "var/tmp",
];
pub const MOUNT_FILES: [&str; 5] = [
    "etc/group",
    "etc/hostname",
    "etc/hosts",
    "etc/passwd",
    "etc/resolv.conf",
];

/// A root in the making.
pub struct Tree<'a> {
    cursor: Cursor,
    budget: &'a Budget,
    is_empty: bool,
}

impl<'a> Tree<'a> {
    /// Folders that layers use without listing them are counted against `budget`.
    pub fn create(root: &Path, budget: &'a Budget) -> io::Result<Self> {
        fs::create_dir(root)?;
        fs::set_permissions(root, Permissions::from_mode(0o755))?;
        Ok(Self {
            cursor: Cursor::new(File::open(root)?.into()),
            budget,
            is_empty: true,
        })
    }

    /// Puts a layer on top.
    pub fn apply(&mut self, layer: &Layer) -> io::Result<()> {
        // Removals go first, so that they spare the layer's own files wherever they are listed.
        // Before that, its folders replace lower symlinks, or removals would pass through those.
        if !std::mem::take(&mut self.is_empty) {
            layer.for_each(|path, change| match change {
                Change::Folder { .. } => {
                    self.at(path, |parent, name| match file_type(parent, name)? {
                        Some(FileType::Symlink) => remove(parent, name),
                        _ => Ok(()),
                    })
                }
                _ => Ok(()),
            })?;
            layer.for_each(|path, change| match change {
                Change::Whiteout => self.at(path, remove),
                Change::Opaque if self.cursor.enter(path, Missing::Stop)? => {
                    empty(self.cursor.folder())
                }
                _ => Ok(()),
            })?;
        }
        layer.for_each(|path, change| match change {
            Change::Folder { mode, modified } => self.folder(path, mode, modified),
            Change::File(number) => self.link(path, layer.files(), number.to_string().as_bytes()),
            Change::Symlink { target, modified } => self.symlink(path, target, modified),
            Change::HardLink(target) => self.hard_link(path, target),
            Change::Whiteout | Change::Opaque => Ok(()),
        })
    }

    /// Makes a folder, or merges with the one that is there. Its owner keeps full access, so that
    /// higher layers can be added and the store can be deleted.
    fn folder(&mut self, path: &[u8], mode: u32, modified: Time) -> io::Result<()> {
        let (parent, name) = self.parent(path)?;
        replace(parent, name, || {
            match rustix::fs::mkdirat(parent, name, Mode::RWXU) {
                Err(Errno::EXIST) if file_type(parent, name)? == Some(FileType::Directory) => {
                    Ok(())
                }
                made => made,
            }
        })?;
        let mode = permissions(mode & 0o1777 | 0o700);
        rustix::fs::chmodat(parent, name, mode, AtFlags::empty())?;
        set_time(parent, name, modified)
    }

    /// Makes `path` one more name of the file `source` in the folder `from`.
    fn link(&mut self, path: &[u8], from: BorrowedFd<'_>, source: &[u8]) -> io::Result<()> {
        let (parent, name) = self.parent(path)?;
        let identity = |folder, name| {
            let stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
            stat.map(|stat| stat.st_ino)
        };
        replace(parent, name, || {
            match rustix::fs::linkat(from, source, parent, name, AtFlags::empty()) {
                Err(Errno::EXIST) if identity(from, source)? == identity(parent, name)? => Ok(()),
                linked => linked,
            }
        })
    }

    fn symlink(&mut self, path: &[u8], target: &[u8], modified: Time) -> io::Result<()> {
        let (parent, name) = self.parent(path)?;
        replace(parent, name, || rustix::fs::symlinkat(target, parent, name))?;
        set_time(parent, name, modified)
    }

    fn hard_link(&mut self, path: &[u8], target: &[u8]) -> io::Result<()> {
        let (folder, source) = split(target);
        let mut finder = self.cursor.fork()?;
        let found = match finder.enter(folder, Missing::Stop)? {
            true => file_type(finder.folder(), source)?,
            false => None,
        };
        if found.is_none_or(FileType::is_dir) {
            return Err(io::Error::other(
                "the hard link leads to no file in the image",
            ));
        }
        self.link(path, finder.folder(), source)
    }

    /// Adds the mount points that the image lacks.
    pub fn finish(mut self) -> io::Result<()> {
        for path in MOUNT_FOLDERS {
            if self.is_vacant(path)? {
                let mode = if path.ends_with("tmp") { 0o1777 } else { 0o755 };
                self.folder(path.as_bytes(), mode, Time::default())?;
            }
        }
        for path in MOUNT_FILES {
            if self.is_vacant(path)? {
                let (parent, name) = self.parent(path.as_bytes())?;
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = rustix::fs::openat(parent, name, flags, Mode::RUSR)?;
                rustix::fs::fchmod(file, permissions(0o644))?;
            }
        }
        self.cursor.leave_to(0)
    }

    /// Whether a mount point's name is free, in the root or in a real folder just below it.
    fn is_vacant(&mut self, path: &str) -> io::Result<bool> {
        self.cursor.leave_to(0)?;
        let (root, (folder, _)) = (self.cursor.folder(), split(path.as_bytes()));
        let is_real = folder.is_empty() || file_type(root, folder)? == Some(FileType::Directory);
        Ok(is_real && file_type(root, path.as_bytes())?.is_none())
    }

    /// The folder that `path` is in, made if need be, and the name in it.
    fn parent<'p>(&mut self, path: &'p [u8]) -> io::Result<(BorrowedFd<'_>, &'p [u8])> {
        let (folder, name) = split(path);
        self.cursor.enter(folder, Missing::Create(self.budget))?;
        Ok((self.cursor.folder(), name))
    }

    /// Acts on `path` if the folder that it is in exists.
    fn at(
        &mut self,
        path: &[u8],
        act: impl FnOnce(BorrowedFd<'_>, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (folder, name) = split(path);
        if self.cursor.enter(folder, Missing::Stop)? {
            act(self.cursor.folder(), name)?;
        }
        Ok(())
    }
}

/// The folder and the last name.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (b"", path),
    }
}

/// Creates something, removing what is in its way.
fn replace(
    parent: BorrowedFd<'_>,
    name: &[u8],
    create: impl Fn() -> rustix::io::Result<()>,
) -> io::Result<()> {
    match create() {
        Err(Errno::EXIST) => remove(parent, name).and_then(|()| Ok(create()?)),
        created => Ok(created?),
    }
}

fn remove(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<()> {
    match file_type(parent, name)? {
        None => {}
        Some(FileType::Directory) => {
            empty(open_folder(parent, name)?.as_fd())?;
            rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?;
        }
        Some(_) => rustix::fs::unlinkat(parent, name, AtFlags::empty())?,
    }
    Ok(())
}

fn empty(folder: BorrowedFd<'_>) -> io::Result<()> {
    for child in Dir::read_from(folder)? {
        match child?.file_name().to_bytes() {
            b"." | b".." => {}
            name => remove(folder, name)?,
        }
    }
    Ok(())
}

fn file_type(parent: BorrowedFd<'_>, name: &[u8]) -> rustix::io::Result<Option<FileType>> {
    match rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        stat => Ok(Some(FileType::from_raw_mode(stat?.st_mode))),
    }
}

fn set_time(parent: BorrowedFd<'_>, name: &[u8], modified: Time) -> io::Result<()> {
    let flags = AtFlags::SYMLINK_NOFOLLOW;
    Ok(rustix::fs::utimensat(
        parent,
        name,
        &modified.into(),
        flags,
    )?)
}
