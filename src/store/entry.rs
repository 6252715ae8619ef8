//! The life of an entry: drafted, published, leased, removed.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::removal::remove_tree;
use super::{DRAFTS, Key, Lock, Store, encode, names_in};
use crate::error::Result;

/// What a run reads. Leases are locks on this file, and its mtime is the entry's last use.
pub(super) const RECORD: &str = "record";
pub(super) const ABOUT: &str = "about";

/// The last use is noted no more exactly than this, so that most runs write nothing.
const USE_PRECISION: Duration = Duration::from_secs(10 * 60);

/// What listing and pruning know of an entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct About {
    /// Where it came from, for people.
    pub origin: String,
    /// Bytes, counting what it shares with other entries.
    pub size: u64,
    /// Entries that stay for as long as this one does.
    pub needs: Vec<Key>,
}

/// Keeps an entry from being pruned until it is dropped.
#[derive(Debug)]
pub struct Lease {
    _record: File,
    folder: PathBuf,
}

impl Lease {
    /// The entry's folder, which must not be changed.
    pub fn path(&self) -> &Path {
        &self.folder
    }
}

/// An entry in the making. Dropping it removes it.
pub struct Draft<'a> {
    store: &'a Store,
    key: Key,
    // Declared before the lock, so that it is removed while that is still held.
    folder: Scratch,
    /// Opened before anything is written, so that syncing it reports every failed write.
    handle: File,
    lock: Lock,
}

/// A folder that is rubbish as soon as nobody holds the lock of the key in its name.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // Once published it is no longer here. What resists is left to `sweep`.
        let _ = remove_tree(&self.0);
    }
}

pub struct Workplace {
    folder: Scratch,
    _lock: Lock,
}

impl Workplace {
    pub fn path(&self) -> &Path {
        &self.folder.0
    }
}

impl Store {
    /// The entry and its record, if it is there and whole. This counts as a use.
    pub fn lease<T: DeserializeOwned>(&self, key: &Key) -> Option<(Lease, T)> {
        let folder = self.path(key);
        let mut file = File::open(folder.join(RECORD)).ok()?;
        file.lock_shared().ok()?;
        // Removal unlinks the record before it lets go of the lock.
        let meta = file.metadata().ok().filter(|meta| meta.nlink() > 0)?;
        let mut bytes = vec![0; meta.len().try_into().ok()?];
        file.read_exact(&mut bytes).ok()?;
        let record = postcard::from_bytes(&bytes).ok()?;
        let age = meta.modified().ok()?.elapsed();
        if !age.is_ok_and(|age| age < USE_PRECISION) {
            touch(&file);
        }
        let lease = Lease {
            _record: file,
            folder,
        };
        Some((lease, record))
    }

    /// What `find` gives, or else what `build` makes of a draft. Of several processes that want
    /// one entry, one builds it while the others say that it is `activity`, wait, and find it.
    pub fn find_or_build<T>(
        &self,
        key: &Key,
        activity: impl Display,
        find: impl Fn() -> Option<T>,
        build: impl FnOnce(Draft<'_>) -> Result<T>,
    ) -> Result<T> {
        if let Some(found) = find() {
            return Ok(found);
        }
        let lock = self.lock(&key.to_string(), activity)?;
        if let Some(found) = find() {
            return Ok(found);
        }
        let draft = self.draft(key, lock);
        build(draft.map_err(|error| self.write_error(error))?)
    }

    /// A private folder for passing work. If this process dies, the next sweep removes it.
    pub fn scratch(&self) -> Result<Workplace> {
        let name = format!("scratch-{}", std::process::id());
        let lock = self.lock(&name, "working")?;
        let folder = (self.folder(DRAFTS).and_then(fs::canonicalize))
            .and_then(|drafts| TempDir::with_prefix_in(format!("{name}."), drafts))
            .map_err(|error| self.write_error(error))?;
        Ok(Workplace {
            folder: Scratch(folder.keep()),
            _lock: lock,
        })
    }

    fn draft(&self, key: &Key, lock: Lock) -> io::Result<Draft<'_>> {
        self.sweep(Some(key));
        // Whatever has the entry's name is damaged, or it would have been found.
        self.discard(key)?;
        let folder = TempDir::with_prefix_in(format!("{key}."), self.folder(DRAFTS)?)?;
        let folder = Scratch(folder.keep());
        // This also clears an inherited set-group-id bit, so that files get the caller's gid.
        fs::set_permissions(&folder.0, Permissions::from_mode(0o700))?;
        Ok(Draft {
            store: self,
            key: key.clone(),
            handle: File::open(&folder.0)?,
            folder,
            lock,
        })
    }

    /// Removes an entry whose lock the caller holds. It loses its name first, and for good, so
    /// that no crash leaves half of it to be trusted.
    pub(super) fn discard(&self, key: &Key) -> io::Result<()> {
        let folder = self.path(key);
        if folder.exists() {
            // Nothing is created here, because this has to work on a full disk.
            let rubbish = self.folder(DRAFTS)?.join(format!("{key}.removed"));
            let _ = remove_tree(&rubbish);
            fs::rename(&folder, &rubbish)?;
            File::open(self.layout.join(key.kind.folder()))?.sync_all()?;
            remove_tree(&rubbish)?;
        }
        Ok(())
    }

    /// Removes the drafts of processes that died, including those of the key whose lock the caller
    /// has `held`. What resists is left for the next time.
    pub(super) fn sweep(&self, held: Option<&Key>) {
        let (drafts, held) = (self.layout.join(DRAFTS), held.map(Key::to_string));
        for name in names_in(&drafts) {
            let (owner, _) = name.split_once('.').unwrap_or((&name, ""));
            let lock = self.try_lock(owner);
            if held.as_deref() == Some(owner) || matches!(lock, Ok(Some(_))) {
                let _ = remove_tree(&drafts.join(&name));
            }
        }
    }
}

impl Draft<'_> {
    /// Where to put the content. The names `record` and `about` are taken.
    pub fn path(&self) -> &Path {
        &self.folder.0
    }

    /// Makes the entry durable, and only then visible.
    pub fn publish(self, record: &impl Serialize, about: &About) -> Result<Lease> {
        let store = self.store;
        self.sync_and_rename(&encode(record), &encode(about))
            .map_err(|error| store.write_error(error))
    }

    fn sync_and_rename(self, record: &[u8], about: &[u8]) -> io::Result<Lease> {
        fs::write(self.path().join(ABOUT), about)?;
        fs::write(self.path().join(RECORD), record)?;
        let file = File::open(self.path().join(RECORD))?;
        file.lock_shared()?;
        sync_file_system(&self.handle)?;
        if !self.lock.holds() {
            return Err(io::Error::other("it was deleted meanwhile"));
        }
        let kind = self.store.folder(self.key.kind.folder())?;
        let folder = kind.join(&self.key.name);
        fs::rename(self.path(), &folder)?;
        Ok(Lease {
            _record: file,
            folder,
        })
    }
}

/// One call, where syncing each of an image's files would take many times as long.
fn sync_file_system(file: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(file)?;
    #[cfg(not(target_os = "linux"))]
    {
        rustix::fs::sync();
        file.sync_all()?;
    }
    Ok(())
}

/// A store that cannot be written cannot be pruned either, so a failure does no harm.
fn touch(file: &File) {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    let times = Timestamps {
        last_access: now,
        last_modification: now,
    };
    let _ = rustix::fs::futimens(file, &times);
}
