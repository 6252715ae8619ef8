//! What was settled when a worktree was created, kept in `agents/v1` of the data folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::secrets;
use crate::build::hash;
use crate::config::worktrees::Isolation;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result, Status};
use crate::ui;
use crate::workspace::place;

const LAYOUT: &str = "agents/v1";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// Also its branch.
    pub name: String,
    /// The repository's.
    pub git_dir: PathBuf,
    pub path: PathBuf,
    pub isolation: Isolation,
    pub firewall: bool,
    pub harness: String,
    pub template: String,
    /// The commit that the branch was at. Empty until the branch exists.
    pub start: String,
    /// The full name of the reference that the branch was made from.
    pub base: Option<String>,
    pub secrets: Option<secrets::Note>,
    pub is_complete: bool,
}

/// A branch's name as one component of a path. No two get the same.
pub fn file_name(branch: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let plain: String = branch
        .chars()
        .take(80)
        .map(|c| if is_plain(c) { c } else { '-' })
        .collect();
    if plain == branch {
        plain
    } else {
        format!("{plain}+{:.8}", hash(&branch))
    }
}

fn file(git_dir: &Path, name: &str, extension: &str, dirs: &Dirs) -> PathBuf {
    dirs.data
        .join(LAYOUT)
        .join(hash(&(git_dir.as_os_str(), name)))
        .with_extension(extension)
}

impl Record {
    pub fn all(dirs: &Dirs) -> Vec<Self> {
        let entries = fs::read_dir(dirs.data.join(LAYOUT))
            .into_iter()
            .flatten()
            .flatten();
        let files = entries
            .map(|entry| entry.path())
            .filter(|file| file.extension().is_some_and(|kind| kind == "json"));
        files
            .filter_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok())
            .collect()
    }

    /// The sandboxed worktree that holds `folder`.
    pub fn around(folder: &Path, dirs: &Dirs) -> Option<Self> {
        Self::all(dirs).into_iter().find(|record| {
            record.isolation == Isolation::Sandbox && folder.starts_with(&record.path)
        })
    }

    pub(super) fn read(git_dir: &Path, name: &str, dirs: &Dirs) -> Result<Option<Self>> {
        let file = file(git_dir, name, "json", dirs);
        let read = || {
            Ok::<_, Error>(match fs::read(&file) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
                bytes => Some(serde_json::from_slice(&bytes?)?),
            })
        };
        read().context(|| format!("cannot read {}", file.display()))
    }

    pub(super) fn take_turn(git_dir: &Path, name: &str, dirs: &Dirs) -> Result<File> {
        place::lock(&file(git_dir, name, "lock", dirs), || {
            ui::notice(format_args!(
                "waiting for another boks that is changing {name}"
            ))
        })
    }

    pub(super) fn write(&self, dirs: &Dirs) -> Result<()> {
        let file = file(&self.git_dir, &self.name, "json", dirs);
        place::write_json(&file, self).context(|| format!("cannot write {}", file.display()))
    }

    pub(super) fn delete(&self, dirs: &Dirs) -> Result<()> {
        let file = file(&self.git_dir, &self.name, "json", dirs);
        fs::remove_file(&file).context(|| format!("cannot delete {}", file.display()))
    }

    pub(super) fn require_isolation(&self, asked: Option<Isolation>) -> Result<()> {
        match asked.filter(|&asked| asked != self.isolation) {
            None => Ok(()),
            Some(asked) => Err(Error::new(format!(
                "{} was created with {} isolation, not {}",
                self.name,
                self.isolation.name(),
                asked.name()
            ))
            .hint("tear it down and create it again; its branch stays")
            .with_status(Status::OtherIsolation)),
        }
    }

    pub(super) fn branch(&self) -> String {
        format!("refs/heads/{}", self.name)
    }
}
