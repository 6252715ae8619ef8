//! One writer at a time for each name. The kernel releases a lock when its holder dies.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{LOCKS, Store};
use crate::error::Result;
use crate::ui;

pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// False once the lock's file was deleted, which lets another process take the same name.
    pub(super) fn holds(&self) -> bool {
        match (self.file.metadata(), self.path.metadata()) {
            (Ok(held), Ok(named)) => held.ino() == named.ino(),
            _ => false,
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Waiters find that their file is gone and make another, so lock files do not pile up.
        if self.holds() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Store {
    /// Waits for the lock, saying once that another boks is `activity` ("pulling X").
    pub fn lock(&self, name: &str, activity: impl Display) -> Result<Lock> {
        if let Some(lock) = self.try_lock(name)? {
            return Ok(lock);
        }
        ui::notice(format_args!("waiting for another boks that is {activity}"));
        let lock = self.acquire(name, |file| file.lock().map_err(TryLockError::Error));
        lock.map_err(|error| self.write_error(error.into()))
    }

    /// `None` if someone holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        match self.acquire(name, File::try_lock) {
            Ok(lock) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.write_error(error)),
        }
    }

    fn acquire(
        &self,
        name: &str,
        take: impl Fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Lock, TryLockError> {
        let open = || -> io::Result<_> {
            let path = self.folder(LOCKS)?.join(name);
            Ok((File::options().create(true).append(true).open(&path)?, path))
        };
        loop {
            let (file, path) = open().map_err(TryLockError::Error)?;
            take(&file)?;
            let lock = Lock { file, path };
            if lock.holds() {
                return Ok(lock);
            }
        }
    }
}
