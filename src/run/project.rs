//! Finding the project's `.boksrc`, and letting it apply only once the user has approved it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::approval::{self, Approvals, Decision};
use crate::config::project::{FILE_NAME, Project, ProjectEntry};
use crate::config::{entry, file, mistake};
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::memo::{Memo, Stamp};
use crate::repo::Repository;
use crate::tools::{self, Catalog, Definition};
use crate::ui;

pub struct Boksrc {
    pub path: PathBuf,
    stamp: Stamp,
}

/// A `.boksrc` as it was at one moment.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub project: Project,
    /// Of the whole file, even once `project` is cut down.
    fingerprint: String,
    stamp: Option<Stamp>,
}

impl Boksrc {
    pub fn nearest(cwd: &Path) -> Option<Self> {
        cwd.ancestors().find_map(|folder| {
            let path = folder.join(FILE_NAME);
            let stat = rustix::fs::stat(&path).ok()?;
            // In a shared folder such as /tmp, another user's file would stop everyone's runs.
            let planted = stat.st_uid != rustix::process::geteuid().as_raw()
                && rustix::fs::stat(folder).is_ok_and(|folder| folder.st_mode & 0o1002 == 0o1002);
            (!planted).then(|| Self {
                path,
                stamp: Stamp::of(&stat),
            })
        })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("the file was found in a folder")
    }

    pub fn read(&self) -> Result<Snapshot> {
        let repository = Repository::find(self.folder());
        let root = repository
            .as_ref()
            .map_or(self.folder(), |repository| &repository.work_tree);
        let content = file::read_inside(root, &self.path)
            .and_then(|content| content.ok_or_else(|| Error::new("it is gone")))
            .context(|| format!("cannot read {}", self.path.display()))?;
        let project = Project::parse(&self.path, &content.text)?;
        let fingerprint = approval::fingerprint(&project);
        Ok(Snapshot {
            project,
            fingerprint,
            stamp: content.stamp,
        })
    }

    /// What the file adds to a run of `names` (a tool, then the target if it is an alias).
    /// That is nothing if the user declined it, and an error if nobody can be asked.
    pub(super) fn additions(
        &self,
        dirs: &Dirs,
        names: &[&str],
        args: &[OsString],
    ) -> Result<Project> {
        let memo = Memo::new(
            &dirs.store,
            "project",
            &(self.path.as_os_str().as_bytes(), names),
        );
        let excerpt = match memo.read::<Snapshot>() {
            Some(known) if known.stamp == Some(self.stamp) => known,
            _ => {
                let excerpt = self.read()?.cut_down_to(names);
                let mut entries = excerpt.project.tools.values();
                if excerpt.stamp.is_some()
                    && !entries.any(|entry| entry::may_hold_secret(&entry.env))
                {
                    memo.write(&excerpt);
                }
                excerpt
            }
        };
        if !affects(&excerpt.project, args) {
            return Ok(Project::default());
        }
        let approvals = Approvals::of(&self.path, dirs);
        let (decision, excerpt) = match approvals.decision(&excerpt.fingerprint) {
            Some(decision) => (decision, excerpt),
            None => {
                let whole = self.read()?;
                (
                    self.ask(dirs, &approvals, &whole)?,
                    whole.cut_down_to(names),
                )
            }
        };
        if decision == Decision::Declined {
            ui::detail(format_args!(
                "ignoring {}, which you declined",
                self.path.display()
            ));
            return Ok(Project::default());
        }
        Ok(excerpt.project)
    }

    fn ask(&self, dirs: &Dirs, approvals: &Approvals<'_>, whole: &Snapshot) -> Result<Decision> {
        self.check_aliases(dirs, whole)?;
        approvals.ask(&whole.fingerprint, &whole.summary())
    }

    /// What the user has decided about `whole`, or decides now.
    pub fn decide(&self, dirs: &Dirs, whole: &Snapshot) -> Result<Decision> {
        let approvals = Approvals::of(&self.path, dirs);
        approvals
            .decision(&whole.fingerprint)
            .map_or_else(|| self.ask(dirs, &approvals, whole), Ok)
    }

    /// Whether the file, approved or not, sends this shim to its workspace.
    pub fn intercepts(&self, dirs: &Dirs, name: &str) -> bool {
        let memo = Memo::new(&dirs.store, "intercept", &self.path.as_os_str().as_bytes());
        let known = memo
            .read()
            .filter(|(stamp, _): &(Stamp, Vec<String>)| *stamp == self.stamp);
        let names = known.map(|(_, names)| names).or_else(|| {
            // The run that follows reports a mistake in the file.
            let whole = self.read().ok()?;
            let names = whole
                .project
                .workspace
                .iter()
                .flat_map(|workspace| &workspace.intercept);
            let names: Vec<_> = names.map(|name| name.to_string()).collect();
            whole.stamp.inspect(|stamp| memo.write(&(stamp, &names)));
            Some(names)
        });
        names.is_some_and(|names| names.iter().any(|listed| listed == name))
    }

    /// Approves the file as it stands, and gives what was approved.
    pub fn approve(&self, dirs: &Dirs) -> Result<Snapshot> {
        let whole = self.read()?;
        self.check_aliases(dirs, &whole)?;
        Approvals::of(&self.path, dirs).record(&whole.fingerprint, Decision::Approved)?;
        Ok(whole)
    }

    fn check_aliases(&self, dirs: &Dirs, whole: &Snapshot) -> Result<()> {
        let catalog = Catalog::load(dirs)?;
        let groups = catalog.groups();
        for (name, entry) in &whole.project.tools {
            if let Some(target) = &entry.alias {
                let taken = catalog.define(name)?.is_known() || groups.contains_key(name);
                self.check_alias(
                    &whole.project,
                    (name, taken),
                    (&target.name, &catalog.define(&target.name)?),
                )?;
            }
        }
        Ok(())
    }

    /// A project's alias has to be a new name, for a tool that is no alias itself.
    pub(super) fn check_alias(
        &self,
        project: &Project,
        (name, is_taken): (&str, bool),
        (target, definition): (&str, &Definition),
    ) -> Result<()> {
        let in_project = project
            .tools
            .get(target)
            .and_then(|entry| entry.alias.as_deref());
        let cause = if is_taken {
            Error::new(format!(
                "`{name}` already names a tool, so it cannot be an alias"
            ))
            .hint("give the alias a name of its own")
        } else if let Some(next) = definition.target().or(in_project) {
            tools::alias_of_alias(name, target, &next.name)
        } else {
            return Ok(());
        };
        mistake::at(&self.path, None, cause)
    }
}

impl Snapshot {
    /// One line for each thing that the file asks for.
    pub fn summary(&self) -> String {
        approval::summary(&self.project)
    }

    fn cut_down_to(mut self, names: &[&str]) -> Self {
        self.project.workspace = None;
        let tools = &mut self.project.tools;
        let target = tools.get(names[0]).and_then(|entry| entry.alias.clone());
        tools.retain(|name, _| {
            names.contains(&&***name)
                || target.as_ref().is_some_and(|target| target.name == ***name)
        });
        self
    }
}

/// Whether an excerpt says anything about a run with these arguments.
fn affects(excerpt: &Project, args: &[OsString]) -> bool {
    let is_first = |subcommand: &String| args.first().is_some_and(|first| **first == **subcommand);
    !excerpt.compose.is_empty()
        || excerpt.tools.values().any(|entry| {
            let mut entry = entry.clone();
            entry.args.retain(|subcommand, _| is_first(subcommand));
            entry.ports.retain(|subcommand, _| is_first(subcommand));
            entry != ProjectEntry::default()
        })
}
