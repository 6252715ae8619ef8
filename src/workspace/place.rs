//! What lasts of one worktree's workspace, under `workspaces/v1/HASH` in the data folder.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::dirs::Dirs;
use crate::error::{Context, Result};
use crate::own_files;
use crate::{store, ui};

const LAYOUT: &str = "workspaces/v1";
/// Holds the worktree's path.
const WORKTREE: &str = "worktree";

pub struct Place {
    pub top: PathBuf,
    pub folder: PathBuf,
}

impl Place {
    pub fn of(top: &Path, dirs: &Dirs) -> Self {
        let name = crate::build::hash(&top.as_os_str().as_bytes());
        Self {
            top: top.into(),
            folder: dirs.data.join(LAYOUT).join(name),
        }
    }

    /// The nearest at or above `cwd` that has anything, whatever its definition says by now.
    pub fn around(cwd: &Path, dirs: &Dirs) -> Option<Self> {
        cwd.ancestors()
            .map(|top| Self::of(top, dirs))
            .find(|place| place.folder.exists())
    }

    /// In order of their worktrees.
    pub fn all(dirs: &Dirs) -> Vec<Self> {
        let entries = fs::read_dir(dirs.data.join(LAYOUT))
            .into_iter()
            .flatten()
            .flatten();
        let tops = entries.filter_map(|entry| fs::read(entry.path().join(WORKTREE)).ok());
        let mut tops: Vec<PathBuf> = tops.map(|top| OsString::from_vec(top).into()).collect();
        tops.sort();
        tops.iter().map(|top| Self::of(top, dirs)).collect()
    }

    /// The root and the home, which `rm` deletes.
    pub fn instance(&self) -> PathBuf {
        self.folder.join("instance")
    }

    pub fn volumes(&self) -> PathBuf {
        self.folder.join("volumes")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// Its time is when `gc` first missed the worktree.
    pub fn missed(&self) -> PathBuf {
        self.folder.join("missed")
    }

    pub fn volume_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.volumes()).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect();
        names.sort();
        names
    }

    /// Whoever starts, stops or deletes the workspace holds this.
    pub fn take_turn(&self) -> Result<File> {
        self.lock("turn", || {
            ui::notice("waiting for another boks that is changing this workspace")
        })
    }

    /// The supervisor holds this for as long as it lives.
    pub fn await_supervisors_end(&self) -> Result<File> {
        self.lock("alive", || {})
    }

    /// Beside the folder, so that deleting that cannot split a lock in two.
    fn lock(&self, purpose: &str, on_wait: impl FnOnce()) -> Result<File> {
        lock(&self.folder.with_extension(purpose), on_wait)
    }

    pub fn create(&self) -> Result<()> {
        let create = || {
            own_files::create_folder(&self.folder)?;
            let _ = fs::remove_file(self.missed());
            match fs::read(self.folder.join(WORKTREE)) {
                Ok(known) if known == self.top.as_os_str().as_bytes() => Ok(()),
                _ => fs::write(self.folder.join(WORKTREE), self.top.as_os_str().as_bytes()),
            }
        };
        create().context(|| format!("cannot create {}", self.folder.display()))
    }

    /// It loses its name first, so that an interruption leaves nothing that is half there.
    pub fn delete(&self, part: &Path) -> Result<()> {
        let rubbish = self.folder.with_extension("rubbish");
        let delete = |path: &Path| {
            if path.exists() {
                store::remove_tree(path)
            } else {
                Ok(())
            }
        };
        let done = delete(&rubbish).and_then(|()| match fs::rename(part, &rubbish) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed.and_then(|()| delete(&rubbish)),
        });
        done.context(|| format!("cannot delete {}", part.display()))
    }
}

pub fn lock(path: &Path, on_wait: impl FnOnce()) -> Result<File> {
    let lock = || {
        own_files::create_folder(path.parent().expect("it is in the data folder"))?;
        let file = File::create(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            on_wait();
        }
        file.lock().map(|()| file)
    };
    lock().context(|| format!("cannot lock {}", path.display()))
}

/// A crash leaves the old content or the new.
pub fn write_json(file: &Path, value: &impl serde::Serialize) -> Result<()> {
    Ok(own_files::replace(file, &serde_json::to_vec(value)?)?)
}
