//! Finding the definition of the workspace around a folder, and its approval.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::devcontainer::{self, Devcontainer};
use crate::config::project::Project;
use crate::config::workspace::Workspace;
use crate::config::{file, mistake};
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::repo::{self, Repository};
use crate::run::approval::{self, Approvals, Decision};
use crate::run::project::{Boksrc, Snapshot};
use crate::ui;

/// A definition that the user stands behind.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blueprint {
    /// The worktree.
    pub top: PathBuf,
    pub definition: Workspace,
    /// Where the Dockerfile and its context have to be. Their paths start here.
    pub folder: PathBuf,
    /// Whether a port that is taken may be published on another.
    pub ports_may_move: bool,
    /// The keys of the file that have no effect.
    pub ignored: Vec<String>,
    /// For a clone of its own, whose `.git` is writable: the objects that it borrows.
    pub borrowed_objects: Option<PathBuf>,
    /// Writable folders that it shares with other workspaces, each with its target.
    pub caches: Vec<(PathBuf, PathBuf)>,
}

/// A definition as a repository has it.
pub enum Source {
    Boksrc(Boksrc, Snapshot),
    Devcontainer {
        top: PathBuf,
        file: PathBuf,
        project: Project,
        ignored: Vec<String>,
    },
}

impl Source {
    pub fn find(cwd: &Path) -> Result<Option<Self>> {
        if let Some(boksrc) = Boksrc::nearest(cwd) {
            let whole = boksrc.read()?;
            if whole.project.workspace.is_some() {
                return Ok(Some(Self::Boksrc(boksrc, whole)));
            }
        }
        let highest =
            Repository::find(cwd).map_or_else(|| "/".into(), |repository| repository.work_tree);
        for top in cwd
            .ancestors()
            .take_while(|folder| folder.starts_with(&highest))
        {
            for place in devcontainer::PLACES.map(Path::new) {
                let file = top.join(place);
                let content = file::read_inside(top, &file)
                    .context(|| format!("cannot read {}", file.display()))?;
                if let Some(content) = content {
                    let folder = place.parent().unwrap_or(place);
                    let Devcontainer { workspace, ignored } =
                        Devcontainer::parse(&file, folder, &content.text)?;
                    let project = Project {
                        workspace: Some(workspace),
                        ..Project::default()
                    };
                    return Ok(Some(Self::Devcontainer {
                        top: top.into(),
                        file,
                        project,
                        ignored,
                    }));
                }
            }
        }
        Ok(None)
    }

    pub fn file(&self) -> &Path {
        match self {
            Self::Boksrc(boksrc, _) => &boksrc.path,
            Self::Devcontainer { file, .. } => file,
        }
    }

    pub fn top(&self) -> &Path {
        match self {
            Self::Boksrc(boksrc, _) => boksrc.folder(),
            Self::Devcontainer { top, .. } => top,
        }
    }

    pub fn project(&self) -> &Project {
        match self {
            Self::Boksrc(_, whole) => &whole.project,
            Self::Devcontainer { project, .. } => project,
        }
    }

    /// `None` if the user declines it. It is an error if nobody can be asked.
    pub fn approved(self, dirs: &Dirs) -> Result<Option<Blueprint>> {
        let top = self.top().to_owned();
        if !repo::can_be_project(&top, dirs.home.as_deref()) {
            return mistake::at(
                self.file(),
                None,
                Error::new("a workspace cannot hold your whole home directory"),
            );
        }
        let definition = self.project().workspace.clone().unwrap_or_default();
        check(&definition).or_else(|cause| mistake::at(self.file(), None, cause))?;
        let (decision, ignored) = match &self {
            Self::Boksrc(boksrc, whole) => (boksrc.decide(dirs, whole)?, Vec::new()),
            Self::Devcontainer {
                file,
                project,
                ignored,
                ..
            } => {
                let (approvals, fingerprint) =
                    (Approvals::of(file, dirs), approval::fingerprint(project));
                let ask = || approvals.ask(&fingerprint, &approval::summary(project));
                (
                    approvals.decision(&fingerprint).map_or_else(ask, Ok)?,
                    ignored.clone(),
                )
            }
        };
        Ok((decision == Decision::Approved).then(|| Blueprint {
            folder: top.clone(),
            top,
            definition,
            ports_may_move: matches!(self, Self::Devcontainer { .. }),
            ignored,
            borrowed_objects: None,
            caches: Vec::new(),
        }))
    }
}

pub(super) fn check(definition: &Workspace) -> Result<()> {
    match (&definition.image, &definition.build) {
        (Some(_), Some(_)) => Err(Error::new(
            "the workspace has both an image and a Dockerfile",
        )),
        (None, None) => Err(Error::new(
            "the workspace has neither an image nor a Dockerfile",
        )),
        _ => Ok(()),
    }
}

impl Blueprint {
    /// Changes whenever a running workspace would have to start again.
    pub fn fingerprint(&self) -> String {
        let definition = Workspace {
            intercept: Vec::new(),
            ..self.definition.clone()
        };
        crate::build::hash(&(definition, &self.caches))
    }

    /// As this process has them.
    pub(super) fn secret_values(&self) -> impl Iterator<Item = String> {
        self.definition
            .secrets
            .iter()
            .flat_map(|name| values_of(name))
    }

    /// A path of the definition, free of symlinks.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf> {
        let real = self
            .folder
            .join(path)
            .canonicalize()
            .context(|| format!("cannot find {path}"))?;
        match real.starts_with(&self.folder) {
            true => Ok(real),
            false => Err(Error::new(format!(
                "cannot use {path}: it is outside {}",
                self.folder.display()
            ))),
        }
    }

    pub(super) fn warn(&self) {
        if !self.ignored.is_empty() {
            ui::notice(format_args!(
                "ignoring these keys of devcontainer.json: {}",
                self.ignored.join(", ")
            ));
        }
        let names = self.definition.secrets.iter();
        for name in names.filter(|name| values_of(name).next().is_none()) {
            ui::notice(format_args!(
                "the secret {} is not set, so the workspace starts without it",
                **name
            ));
        }
    }
}

fn values_of(pattern: &str) -> impl Iterator<Item = String> {
    std::env::vars_os()
        .filter(move |(name, _)| crate::policy::matches(pattern, name))
        .map(|(_, value)| value.to_string_lossy().into())
}
