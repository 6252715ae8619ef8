//! Removing what went unused.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::entry::RECORD;
use super::{About, CACHES, Key, Kind, LOCKS, POINTERS, Store, names_in, pointer};
use crate::error::{Context, Result};
use crate::memo;

#[derive(Debug, Default)]
pub struct Pruned {
    pub removed: Vec<(Key, About)>,
    /// Old enough, but in use.
    pub spared: Vec<(Key, About)>,
    /// How many of the tools' caches went.
    pub caches: usize,
    /// Bytes on disk.
    pub freed: u64,
}

impl Store {
    /// Removes whatever went unused for `age`, unless it is in use or something that stays needs it.
    pub fn prune(&self, age: Duration) -> Result<Pruned> {
        let is_old = |used: SystemTime| used.elapsed().unwrap_or_default() >= age;
        let mut pruned = Pruned::default();
        self.sweep();

        let mut needed = BTreeSet::new();
        for key in Kind::ALL.into_iter().flat_map(|kind| self.keys(kind)) {
            let about = self.about(&key).unwrap_or_default();
            if needed.contains(&key) || !self.last_used(&key).is_none_or(is_old) {
                needed.extend(about.needs);
            } else if let Some(freed) = self.remove(&key)? {
                pruned.freed += freed;
                pruned.removed.push((key, about));
            } else {
                needed.extend(about.needs.iter().cloned());
                pruned.spared.push((key, about));
            }
        }
        self.drop_leftovers()?;

        for folder in [CACHES, memo::FOLDER] {
            for name in names_in(&self.root.join(folder)) {
                let path = self.root.join(folder).join(name);
                let modified = path.symlink_metadata().and_then(|meta| meta.modified());
                if modified.is_ok_and(is_old)
                    && let Some(freed) = remove_unless_locked(&path)
                        .context(|| format!("cannot remove {}", path.display()))?
                {
                    pruned.freed += freed;
                    pruned.caches += usize::from(folder == CACHES);
                }
            }
        }
        Ok(pruned)
    }

    /// Removes one entry and gives the bytes freed, or `None` if it is in use.
    pub fn remove(&self, key: &Key) -> Result<Option<u64>> {
        let Some(_lock) = self.try_lock(&key.to_string())? else {
            return Ok(None);
        };
        let folder = self.path(key);
        let remove = || -> io::Result<_> {
            // NFS gives an exclusive lock only on a file that is open for writing.
            match File::options().append(true).open(folder.join(RECORD)) {
                Ok(record) if is_locked(&record)? => return Ok(None),
                Ok(_locked) => fs::remove_file(folder.join(RECORD))?,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            let freed = unshared_bytes(&folder);
            self.discard(key)?;
            Ok(Some(freed))
        };
        remove().context(|| format!("cannot remove {}", folder.display()))
    }

    /// Removes pointers that lead nowhere, and the lock files of processes that died.
    fn drop_leftovers(&self) -> Result<()> {
        let pointers = self.layout.join(POINTERS);
        for name in names_in(&pointers) {
            let file = pointers.join(&name);
            if let Some(_lock) = self.try_lock(&name)?
                && !pointer::read::<()>(&file).is_some_and(|to| self.path(&to.target).exists())
            {
                let _ = fs::remove_file(file);
            }
        }
        for name in names_in(&self.layout.join(LOCKS)) {
            self.try_lock(&name)?;
        }
        Ok(())
    }
}

/// If nobody else has a lock on `file`, this takes one.
fn is_locked(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A run keeps a cache by holding a shared lock on its folder.
fn remove_unless_locked(path: &Path) -> io::Result<Option<u64>> {
    let is_folder = path.symlink_metadata()?.is_dir();
    let handle = File::open(path).ok().filter(|_| is_folder);
    if let Some(handle) = &handle
        && is_locked(handle).unwrap_or(false)
    {
        return Ok(None);
    }
    let freed = unshared_bytes(path);
    if is_folder {
        fs::remove_dir_all(path)?;
    } else {
        fs::remove_file(path)?;
    }
    Ok(Some(freed))
}

/// What removing `top` frees. On the way this opens up folders that a tool made read-only, as Go
/// does with its module cache.
fn unshared_bytes(top: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let Ok(meta) = path.symlink_metadata() else {
            continue;
        };
        if meta.is_dir() {
            if meta.mode() & 0o700 != 0o700 {
                let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            }
            let children = fs::read_dir(&path).into_iter().flatten().flatten();
            pending.extend(children.map(|child| child.path()));
        }
        if meta.is_dir() || meta.nlink() == 1 {
            bytes += meta.blocks() * 512;
        }
    }
    bytes
}
