//! The copy of the secrets file, and writing into a folder that an agent controls.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::build::hash;
use crate::config::file;
use crate::dirs::Dirs;
use crate::error::{Context, Result};

pub struct Copy {
    /// From the top of the worktree.
    pub path: PathBuf,
    text: String,
}

/// Enough to tell whether the copy has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub path: PathBuf,
    hash: String,
}

/// `None` if the repository has no such file.
pub fn read(repository: &Path, setting: Option<&str>, dirs: &Dirs) -> Result<Option<Copy>> {
    let named = dirs.expand(setting.unwrap_or(".env").as_ref())?;
    let source = repository.join(&named);
    let is_inside = named
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let content = match is_inside {
        _ if source.is_dir() => Ok(None),
        // The repository could make it a link to any file of the user's.
        true => file::read_inside(repository, &source),
        false => file::read(&source),
    };
    let content = content.context(|| format!("cannot copy {}", source.display()))?;
    let path = if is_inside {
        named
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect()
    } else {
        ".env".into()
    };
    Ok(content.map(|content| Copy {
        path,
        text: content.text,
    }))
}

impl Copy {
    pub fn note(&self) -> Note {
        Note {
            path: self.path.clone(),
            hash: hash(&self.text),
        }
    }

    pub fn put_in(&self, worktree: &Path) -> Result<()> {
        replace_below(worktree, &self.path, Some(self.text.as_bytes()))
            .context(|| format!("cannot write {}", self.path.display()))
    }
}

/// A line if the copy has changed, since git would not say so of an ignored file.
pub fn losses(record: &Record) -> Vec<String> {
    let changed = record.secrets.iter().filter(|note| {
        let now = file::read_inside(&record.path, &record.path.join(&note.path));
        !now.is_ok_and(|now| now.is_none_or(|now| hash(&now.text) == note.hash))
    });
    changed
        .map(|note| format!("the changes to {}", note.path.display()))
        .collect()
}

/// Replaces or deletes a private file, following no symlink below `top`.
pub fn replace_below(top: &Path, path: &Path, content: Option<&[u8]>) -> std::io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder: OwnedFd = rustix::fs::open(top, flags, Mode::empty())?;
    let name = path.file_name().ok_or(Errno::ISDIR)?;
    for part in path.parent().into_iter().flatten() {
        if content.is_some() {
            // If this fails, so does opening it.
            let _ = rustix::fs::mkdirat(&folder, part, Mode::RWXU);
        }
        folder = match rustix::fs::openat(&folder, part, flags, Mode::empty()) {
            Err(_) if content.is_none() => return Ok(()),
            opened => opened?,
        };
    }
    match rustix::fs::unlinkat(&folder, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => {}
        Err(errno) => return Err(errno.into()),
    }
    let Some(content) = content else {
        return Ok(());
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    std::fs::File::from(rustix::fs::openat(
        &folder,
        name,
        flags,
        Mode::RUSR | Mode::WUSR,
    )?)
    .write_all(content)
}
