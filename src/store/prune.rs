//! Removing what went unused.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::entry::RECORD;
use super::removal::{remove_tree, unshared_bytes};
use super::{About, CACHES, Key, Kind, LOCKS, POINTERS, Store, names_in, pointer};
use crate::error::{Context, Result};
use crate::memo;

#[derive(Debug, Default)]
pub struct Pruned {
    pub removed: Vec<(Key, About)>,
    /// Would have gone, but in use.
    pub spared: Vec<(Key, About)>,
    /// The names of the tools' caches that went.
    pub caches: Vec<String>,
    /// Bytes on disk.
    pub freed: u64,
}

impl Store {
    /// Removes whatever went unused for `age`, unless it is in use or something that stays needs it.
    pub fn prune(&self, age: Duration) -> Result<Pruned> {
        let is_old = |used: SystemTime| used.elapsed().unwrap_or_default() >= age;
        let mut pruned = self.remove_where(|key| self.last_used(key).is_none_or(is_old))?;
        for folder in [CACHES, memo::FOLDER] {
            for name in names_in(&self.root.join(folder)) {
                let path = self.root.join(folder).join(&name);
                let modified = path.symlink_metadata().and_then(|meta| meta.modified());
                if modified.is_ok_and(is_old)
                    && let Some(freed) = remove_unless_locked(&path)
                        .context(|| format!("cannot remove {}", path.display()))?
                {
                    pruned.freed += freed;
                    pruned.caches.extend((folder == CACHES).then_some(name));
                }
            }
        }
        Ok(pruned)
    }

    /// Removes all entries of these kinds, unless they are in use or something that stays needs them.
    pub fn clear(&self, kinds: &[Kind]) -> Result<Pruned> {
        self.remove_where(|key| kinds.contains(&key.kind))
    }

    /// An entry's turn comes once all that needed it are gone.
    fn remove_where(&self, is_unwanted: impl Fn(&Key) -> bool) -> Result<Pruned> {
        self.sweep(None);
        let keys = Kind::ALL.into_iter().flat_map(|kind| self.keys(kind));
        let with_about = |key: Key| (key.clone(), self.about(&key).unwrap_or_default());
        let mut entries: BTreeMap<Key, About> = keys.map(with_about).collect();
        let mut users = BTreeMap::<Key, usize>::new();
        for need in entries.values().flat_map(|about| &about.needs) {
            *users.entry(need.clone()).or_default() += 1;
        }
        let unneeded = entries.keys().filter(|key| !users.contains_key(key));
        let mut unneeded: VecDeque<_> = unneeded.cloned().collect();

        let mut pruned = Pruned::default();
        while let Some(key) = unneeded.pop_front() {
            let Some(about) = entries.remove(&key).filter(|_| is_unwanted(&key)) else {
                continue;
            };
            let Some(freed) = self.remove(&key)? else {
                pruned.spared.push((key, about));
                continue;
            };
            for need in &about.needs {
                let left = users.get_mut(need).expect("every need was counted");
                *left -= 1;
                unneeded.extend((*left == 0).then(|| need.clone()));
            }
            pruned.freed += freed;
            pruned.removed.push((key, about));
        }
        self.drop_leftovers()?;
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
    remove_tree(path)?;
    Ok(Some(freed))
}
