//! The user's decisions about `.boksrc` files. `docs/configuration.md` describes the format.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::prompt::Terminal;
use crate::config::project::Project;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::own_files;
use crate::repo::Repository;
use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Approved,
    Declined,
}

impl Decision {
    fn extension(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Declined => "declined",
        }
    }
}

/// Names a file's parsed content, whatever its comments and layout.
pub fn fingerprint(project: &Project) -> String {
    hex::encode(Sha256::digest(Value::from(project.requests()).to_string()))
}

/// One line for each thing that the project asks for.
pub fn summary(project: &Project) -> String {
    let fields = |owner: &str, entry: &Value| {
        let fields = entry.as_object().into_iter().flatten();
        fields
            .map(|(key, value)| format!("  {owner}: {key} {value}"))
            .collect::<Vec<_>>()
    };
    let mut lines = Vec::new();
    for (key, value) in project.requests() {
        match &value {
            _ if key == "workspace" => {
                lines.extend(fields(&key, &value));
                lines.push("  workspace: may write the worktree and read its .env files; builds have the network".into());
            }
            Value::Object(tools) => {
                lines.extend(tools.iter().flat_map(|(tool, entry)| fields(tool, entry)))
            }
            _ => lines.push(format!("  every tool: {key} {value}")),
        }
    }
    if lines.is_empty() {
        "  nothing".to_owned()
    } else {
        lines.join("\n")
    }
}

/// The decisions about one `.boksrc`, in all worktrees and in all its versions.
pub struct Approvals<'a> {
    boksrc: &'a Path,
    folder: PathBuf,
}

impl<'a> Approvals<'a> {
    pub fn of(boksrc: &'a Path, dirs: &Dirs) -> Self {
        let mut place = Sha256::new();
        let mut within = boksrc;
        if let Some(repository) = boksrc.parent().and_then(Repository::find) {
            place.update(repository.common_dir.as_os_str().as_bytes());
            within = boksrc.strip_prefix(&repository.work_tree).unwrap_or(boksrc);
        }
        place.update([0]);
        place.update(within.as_os_str().as_bytes());
        let folder = dirs
            .data
            .join("approvals/v1")
            .join(hex::encode(place.finalize()));
        Self { boksrc, folder }
    }

    pub fn decision(&self, fingerprint: &str) -> Option<Decision> {
        let mut decisions = [Decision::Approved, Decision::Declined].into_iter();
        decisions.find(|&decision| self.record_of(fingerprint, decision).exists())
    }

    /// Shows `summary`, asks, and records the answer. That takes a terminal.
    pub fn ask(&self, fingerprint: &str, summary: &str) -> Result<Decision> {
        let path = ui::printable_line(&self.boksrc.to_string_lossy());
        let Some(mut terminal) = Terminal::open() else {
            return Err(Error::new(format!(
                "{path} would change this run, and is not approved as it stands"
            ))
            .hint("read it, then approve it with boks --trust"));
        };
        let _turn = self.lock()?;
        if let Some(meanwhile) = self.decision(fingerprint) {
            return Ok(meanwhile);
        }
        ui::alert(format_args!("{path} asks for:\n{summary}"));
        let decision = if terminal.confirm("approve it?")? {
            Decision::Approved
        } else {
            ui::notice("running without it from now on; boks --trust approves it");
            Decision::Declined
        };
        self.record(fingerprint, decision)?;
        Ok(decision)
    }

    /// An approval outranks an earlier refusal.
    pub fn record(&self, fingerprint: &str, decision: Decision) -> Result<()> {
        let record = self.record_of(fingerprint, decision);
        let note = [self.boksrc.as_os_str().as_bytes(), b"\n"].concat();
        self.create()?;
        fs::write(&record, note).context(|| format!("cannot write {}", record.display()))
    }

    /// Says whether there was any decision to forget.
    pub fn forget(&self) -> Result<bool> {
        let had_any = fs::read_dir(&self.folder).is_ok_and(|mut records| records.next().is_some());
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).context(|| format!("cannot remove {}", self.folder.display()))
            }
            _ => Ok(had_any),
        }
    }

    /// Held while asking, so that the commands of a pipeline ask once between them.
    fn lock(&self) -> Result<File> {
        self.create()?;
        let locked = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        locked.context(|| format!("cannot lock {}", self.folder.display()))
    }

    fn create(&self) -> Result<()> {
        let created = own_files::create_folder(&self.folder);
        created.context(|| format!("cannot create {}", self.folder.display()))
    }

    fn record_of(&self, fingerprint: &str, decision: Decision) -> PathBuf {
        self.folder
            .join(format!("{fingerprint}.{}", decision.extension()))
    }
}
