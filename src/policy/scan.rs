//! Looks through a folder for what has to be masked.
//!
//! Reading a folder costs ten times as much as checking that it has not changed, so each listing
//! is kept in a memo, and counts again for as long as its folder has the same stamp.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::iter::Peekable;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use serde::{Deserialize, Serialize};

use super::protected::ProjectFiles;
use crate::memo::{Memo, Stamp};

/// Dependencies, caches and version control: large, and not where people keep their secrets.
const SKIPPED: [&str; 19] = [
    ".bzr",
    ".cache",
    ".git",
    ".gradle",
    ".hg",
    ".jj",
    ".mypy_cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".terraform",
    ".tox",
    ".venv",
    ".yarn",
    "__pycache__",
    "bower_components",
    "node_modules",
    "site-packages",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Find {
    Secret,
    /// A symlink with a secret's name.
    SecretLink,
    Socket,
    Fifo,
    DotGit,
    /// A folder that is a git directory under another name.
    BareRepository,
    Boksrc,
    /// A folder that can be entered but not listed, so it may hold anything.
    Unlistable,
}

#[derive(Serialize, Deserialize)]
struct Listing<'a> {
    /// From the top of the scan, which is `.`.
    #[serde(borrow)]
    path: Cow<'a, [u8]>,
    /// `None` if an unchanged stamp would prove nothing.
    stamp: Option<Stamp>,
    finds: Vec<(Vec<u8>, Find)>,
    /// In order, with slashes between.
    #[serde(borrow)]
    folders: Cow<'a, [u8]>,
}

impl Listing<'_> {
    fn empty(path: &[u8]) -> Self {
        Self {
            path: path.to_vec().into(),
            stamp: None,
            finds: Vec::new(),
            folders: Cow::default(),
        }
    }
}

pub struct Scope<'a> {
    pub top: &'a Path,
    /// The deepest folders read are this far below the top.
    pub depth: u8,
    pub secrets: &'a ProjectFiles,
    /// Folders below the top that the tool cannot enter anyway.
    pub closed: &'a [PathBuf],
}

/// `place` is the top as this process can open it.
pub fn scan(scope: &Scope, place: &Path, store: &Path) -> Result<Vec<(PathBuf, Find)>> {
    let relative = |folder: &PathBuf| {
        Some(
            [
                b"./",
                folder.strip_prefix(scope.top).ok()?.as_os_str().as_bytes(),
            ]
            .concat(),
        )
    };
    let closed: Vec<_> = scope.closed.iter().filter_map(relative).collect();
    let key = (
        scope.top.as_os_str().as_bytes(),
        scope.depth,
        scope.secrets,
        &closed,
    );
    let (memo, mut bytes) = (Memo::new(store, "scan", &key), Vec::new());
    let mut listings: Vec<Listing> = memo.read_into(&mut bytes).unwrap_or_default();
    let top = rustix::fs::open(place, crate::sys::OPEN_PLACE, Mode::empty())?;
    if listings.is_empty() || !all_hold(top.as_fd(), &listings) {
        let mut walk = Walk {
            scope,
            top: top.as_fd(),
            closed,
            started: SystemTime::now(),
            seen: Vec::with_capacity(listings.len()),
            known: listings.into_iter().peekable(),
            has_news: false,
        };
        walk.visit(&mut b".".to_vec(), scope.depth)?;
        if walk.has_news {
            memo.write(&walk.seen);
        }
        listings = walk.seen;
    }
    let finds = listings.iter().flat_map(|listing| {
        listing.finds.iter().map(|(name, find)| {
            let path = scope
                .top
                .join(OsStr::from_bytes(&listing.path))
                .join(OsStr::from_bytes(name));
            (path.components().collect(), *find)
        })
    });
    Ok(finds.collect())
}

/// Whether no folder has changed, which is the usual case.
fn all_hold(top: BorrowedFd, listings: &[Listing]) -> bool {
    const BATCH: usize = 64;

    let holds = |listing: &Listing| {
        let stat = rustix::fs::statat(top, &*listing.path, AtFlags::SYMLINK_NOFOLLOW);
        stat.is_ok_and(|stat| listing.stamp == Some(Stamp::of(&stat)))
    };
    let (taken, has_changed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let check = || {
        while !has_changed.load(Relaxed)
            && let Some(batch) = listings.chunks(BATCH).nth(taken.fetch_add(1, Relaxed))
        {
            has_changed.fetch_or(!batch.iter().all(holds), Relaxed);
        }
    };
    // A thread costs as much as checking a hundred folders.
    #[cfg(target_os = "linux")]
    crate::overlap::share(listings.len() / 500, check);
    #[cfg(not(target_os = "linux"))]
    check();
    !has_changed.into_inner()
}

struct Walk<'a> {
    scope: &'a Scope<'a>,
    top: BorrowedFd<'a>,
    closed: Vec<Vec<u8>>,
    started: SystemTime,
    /// The memo's listings that the walk has yet to pass, in the order that it takes.
    known: Peekable<std::vec::IntoIter<Listing<'a>>>,
    seen: Vec<Listing<'a>>,
    has_news: bool,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, path: &mut Vec<u8>, depth: u8) -> Result<()> {
        if self.closed.contains(path) {
            return Ok(());
        }
        let stat = match rustix::fs::statat(self.top, &**path, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_dir() => stat,
            Err(errno) if !is_out_of_reach(errno) => return Err(errno),
            // Its parent may be unchanged when it comes back, so the memo must not leave it out.
            _ => {
                self.seen.push(Listing::empty(path));
                return Ok(());
            }
        };
        let stamp = Stamp::of(&stat);
        let mut listing = match self.recall(path) {
            Some(listing) if listing.stamp == Some(stamp) => listing,
            _ => self.read(path, stamp, depth)?,
        };
        let (folders, index) = (std::mem::take(&mut listing.folders), self.seen.len());
        self.seen.push(listing);
        let length = path.len();
        for name in folders
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty())
        {
            path.push(b'/');
            path.extend(name);
            self.visit(path, depth - 1)?;
            path.truncate(length);
        }
        self.seen[index].folders = folders;
        Ok(())
    }

    fn recall(&mut self, path: &[u8]) -> Option<Listing<'a>> {
        let is_passed = |known: &Listing| {
            *known.path != *path
                && Path::new(OsStr::from_bytes(&known.path)) < Path::new(OsStr::from_bytes(path))
        };
        while self.known.next_if(is_passed).is_some() {}
        self.known.next_if(|known| *known.path == *path)
    }

    fn read(&mut self, path: &[u8], stamp: Stamp, depth: u8) -> Result<Listing<'a>> {
        let mut listing = Listing::empty(path);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = match rustix::fs::openat(self.top, path, flags, Mode::empty()) {
            Err(Errno::ACCESS) => {
                listing.finds.push((b".".into(), Find::Unlistable));
                return Ok(listing);
            }
            Err(errno) if is_out_of_reach(errno) => return Ok(listing),
            folder => folder?,
        };
        listing.stamp =
            Some(stamp).filter(|stamp| stamp.is_settled(self.started) && keeps_stamps(&folder));
        self.has_news |= listing.stamp.is_some();
        let mut folders = Vec::new();
        let (mut is_cache, mut git_parts) = (false, 0);
        let mut entries = Dir::new(folder)?;
        while let Some(entry) = entries.read() {
            let entry = match entry {
                Err(errno) if is_out_of_reach(errno) => break,
                entry => entry?,
            };
            let name = entry.file_name().to_bytes();
            let file_type = match entry.file_type() {
                FileType::Unknown => {
                    rustix::fs::statat(entries.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)
                        .map_or(FileType::Unknown, |stat| {
                            FileType::from_raw_mode(stat.st_mode)
                        })
                }
                known => known,
            };
            git_parts += usize::from(matches!(name, b"HEAD" | b"objects" | b"refs"));
            is_cache |= name == b"CACHEDIR.TAG" && path != b".";
            listing.finds.extend(
                self.classify(name, file_type)
                    .map(|find| (name.into(), find)),
            );
            let is_skipped = matches!(name, b"." | b"..")
                || SKIPPED.iter().any(|skipped| name == skipped.as_bytes());
            if file_type.is_dir() && depth > 0 && !is_skipped {
                folders.push(name.to_vec());
            }
        }
        if git_parts == 3 {
            listing.finds.push((b".".into(), Find::BareRepository));
        }
        // A tool that may write could tag a folder to have its secrets passed over next time, so
        // the tag counts only on Cargo's build folder.
        if !(is_cache && path.ends_with(b"/target")) {
            folders.sort_unstable();
            listing.folders = folders.join(&b'/').into();
        }
        Ok(listing)
    }

    fn classify(&self, name: &[u8], file_type: FileType) -> Option<Find> {
        let is_secret = || self.scope.secrets.include(OsStr::from_bytes(name));
        match (name, file_type) {
            (b".git", _) => Some(Find::DotGit),
            (b".boksrc", _) => Some(Find::Boksrc),
            // A Python virtual environment is often called `.env`.
            (_, FileType::Directory) => None,
            (_, FileType::Symlink) => is_secret().then_some(Find::SecretLink),
            _ if is_secret() => Some(Find::Secret),
            (_, FileType::Socket) => Some(Find::Socket),
            (_, FileType::Fifo) => Some(Find::Fifo),
            _ => None,
        }
    }
}

/// What the scan cannot get to for these reasons, the tool cannot either.
fn is_out_of_reach(errno: Errno) -> bool {
    matches!(
        errno,
        Errno::NOENT
            | Errno::NOTDIR
            | Errno::LOOP
            | Errno::ACCESS
            | Errno::PERM
            | Errno::NOTCONN
            | Errno::STALE
    )
}

/// Whether a folder's ctime is sure to move when an entry comes or goes. Network and FUSE file
/// systems may answer from a cache.
#[cfg(target_os = "linux")]
fn keeps_stamps(folder: &OwnedFd) -> bool {
    const ZFS: u32 = 0x2fc1_2fc1;
    let local = [
        libc::BCACHEFS_SUPER_MAGIC,
        libc::BTRFS_SUPER_MAGIC,
        libc::EXT4_SUPER_MAGIC,
        libc::F2FS_SUPER_MAGIC,
        libc::OVERLAYFS_SUPER_MAGIC,
        libc::TMPFS_MAGIC,
        libc::XFS_SUPER_MAGIC,
    ];
    rustix::fs::fstatfs(folder).is_ok_and(|fs| {
        fs.f_type as u32 == ZFS || local.iter().any(|&magic| magic as u32 == fs.f_type as u32)
    })
}

#[cfg(not(target_os = "linux"))]
fn keeps_stamps(_folder: &OwnedFd) -> bool {
    false
}
