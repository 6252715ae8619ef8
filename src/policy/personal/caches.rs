//! `caches`: folders of the tool's home that last, kept apart by tool and project.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::in_home;
use crate::error::{Context, Result};
use crate::own_files;
use crate::plan::{Access, Content, Kind};
use crate::policy::{Draft, Intent};
use crate::{store, symlinks, ui};

pub fn attach(draft: &mut Draft) -> Result<()> {
    let mut caches: Vec<_> = draft.inputs.grants.caches.iter().collect();
    if caches.is_empty() {
        return Ok(());
    }
    let shelf = shelf(draft).context(|| "cannot find the store")?;
    let is_run = draft.inputs.intent == Intent::Run;
    if is_run && let Err(error) = hold(&shelf) {
        let shelf = shelf.display();
        ui::notice(format_args!(
            "running without the caches in {shelf}: {error}"
        ));
        return Ok(());
    }
    caches.sort_by_key(|cache| &cache.value);
    for cache in caches {
        let target = in_home(&cache.value);
        // A dotfile or a wider cache keeps it already.
        if draft.is_from_host(&target) {
            continue;
        }
        // One flat name each, so that no path to a cache leads through what a tool could write.
        let name = cache.value.to_string_lossy();
        let path = shelf.join(name.replace('%', "%25").replace('/', "%2F"));
        if is_run {
            furnish(draft, &path, &target)
                .context(|| format!("cannot prepare the cache {}", path.display()))
                .map_err(|error| error.hint("delete that folder; it is only a cache"))?;
        }
        let content = Content::Host {
            path,
            kind: Kind::Folder,
            access: Access::Write,
        };
        let mounts = &mut draft.plan.mounts;
        mounts.set(target, content, cache.origin, "a cache for this project");
    }
    Ok(())
}

/// The folder that holds this tool's caches for this project.
fn shelf(draft: &Draft) -> io::Result<PathBuf> {
    let project = Sha256::digest(draft.project().as_os_str().as_bytes());
    let name = format!("{}-{}", draft.inputs.name, hex::encode(&project[..16]));
    let all = symlinks::follow(&draft.inputs.dirs.store.join(store::CACHES))?;
    Ok(all.end.join(name))
}

/// Marks the shelf as used now, and keeps it from being pruned until boks ends.
fn hold(shelf: &Path) -> io::Result<()> {
    loop {
        own_files::create_folder(shelf)?;
        let handle = File::open(shelf)?;
        handle.lock_shared()?;
        // A prune may have had the lock first.
        if handle.metadata()?.nlink() > 0 {
            handle.set_modified(SystemTime::now())?;
            std::mem::forget(handle);
            return Ok(());
        }
    }
}

/// Makes the cache at `path`, with a mount point for each thing that is shown inside it.
fn furnish(draft: &Draft, path: &Path, target: &Path) -> io::Result<()> {
    own_files::create_folder(path)?;
    for (inner, mount) in draft.plan.mounts.within(target) {
        if let Ok(below) = inner.strip_prefix(target)
            && !inner
                .parent()
                .is_some_and(|above| draft.is_from_host(above))
        {
            make_mount_point(File::open(path)?.into(), below, mount.content.kind())?;
        }
    }
    Ok(())
}

/// Follows no symlink, since the tool may have left one.
fn make_mount_point(mut folder: OwnedFd, below: &Path, kind: Kind) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut names = below.iter().peekable();
    while let Some(name) = names.next() {
        let wanted = if kind == Kind::File && names.peek().is_none() {
            OFlags::CREATE
        } else {
            match rustix::fs::mkdirat(&folder, name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => OFlags::DIRECTORY,
                Err(error) => return Err(error.into()),
            }
        };
        folder = rustix::fs::openat(&folder, name, flags | wanted, Mode::RUSR | Mode::WUSR)?;
    }
    Ok(())
}
