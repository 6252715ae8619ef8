//! Agent worktrees: from a branch name to a coding agent at work. `docs/agents.md` has the behaviour.
//!
//! The repository is untrusted, so only the user's config and templates are read.

mod branch;
mod cage;
mod clone;
mod dependencies;
mod git;
mod harness;
mod on_host;
mod record;
mod secrets;
pub mod template;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use record::Record;

use super::{Blueprint, Place};
use crate::backend::Exit;
use crate::config::user::Config;
use crate::config::values::Text;
use crate::config::worktrees::Isolation;
use crate::dirs::{self, Dirs};
use crate::error::{Context, Error, Result, Status};
use crate::own_files;
use crate::repo::Repository;
use crate::run::request::Options;
use crate::ui;
use cage::Cage;
use git::Git;
use harness::Harness;

/// What flags say, over the config.
#[derive(Default)]
pub struct Choices {
    pub isolation: Option<Isolation>,
    pub harness: Option<String>,
    pub template: Option<String>,
    pub base: Option<String>,
    pub root: Option<PathBuf>,
    pub firewall: Option<bool>,
    pub setup_hook: Vec<String>,
}

/// The agent worktrees of one repository.
pub struct Agents<'a> {
    dirs: &'a Dirs,
    options: &'a Options,
    config: Config,
    /// Its main work tree, or the git directory if it is bare.
    repository: PathBuf,
    git_dir: PathBuf,
}

impl<'a> Agents<'a> {
    /// `folder` is in the repository, or in one of its agent worktrees.
    pub fn of(folder: &Path, dirs: &'a Dirs, options: &'a Options) -> Result<Self> {
        let folder = folder
            .canonicalize()
            .context(|| format!("cannot use {}", folder.display()))?;
        let git_dir = Record::around(&folder, dirs)
            .map(|record| record.git_dir)
            .or_else(|| Repository::find(&folder).map(|repository| repository.common_dir))
            .or_else(|| folder.join("objects").is_dir().then(|| folder.clone()))
            .ok_or_else(|| {
                Error::new(format!("{} is in no git repository", folder.display()))
                    .hint("name one with --repo PATH")
            })?;
        let repository = match git_dir.parent() {
            Some(work_tree) if git_dir.ends_with(".git") => work_tree.to_owned(),
            _ => Repository::find(&folder).map_or_else(|| git_dir.clone(), |found| found.work_tree),
        };
        let (config, _) = Config::load(dirs)?;
        Ok(Self {
            dirs,
            options,
            config,
            repository,
            git_dir,
        })
    }

    pub fn holds(&self, record: &Record) -> bool {
        record.git_dir == self.git_dir
    }

    /// What failed half way is taken up where it stopped.
    pub fn create(&self, name: &str, choices: &Choices, args: &[OsString]) -> Result<Exit> {
        let created = || {
            branch::check_name(name)?;
            let _turn = Record::take_turn(&self.git_dir, name, self.dirs)?;
            let mut record = self.new_record(name, choices)?;
            Harness::named(&record.harness, &self.config)?;
            if record.isolation == Isolation::Sandbox {
                template::load(&record.template, self.dirs)?;
            }
            let git = Git::at(&self.git_dir, record.isolation)?;
            let secrets = secrets::read(
                &self.repository,
                text(&self.config.worktrees.env_file),
                self.dirs,
            )?;
            if record.start.is_empty() {
                let base = choices
                    .base
                    .as_deref()
                    .or(text(&self.config.worktrees.base));
                (record.start, record.base) = branch::make(&git, name, base)?;
                record.write(self.dirs)?;
            }
            if !record.path.join(".git").exists() {
                // One that is tracked stays as the branch has it.
                let secrets = secrets.filter(|copy| {
                    let tracked = format!("{}:{}", record.start, copy.path.display());
                    git.run(["cat-file", "-e", &tracked]).is_err()
                });
                record.secrets = secrets.as_ref().map(secrets::Copy::note);
                record.write(self.dirs)?;
                match record.isolation {
                    Isolation::Sandbox => {
                        // The workspace of a deleted clone would not check the new one's files out.
                        Place::of(&record.path, self.dirs).forget_set_up()?;
                        clone::make(&git, &record, secrets.as_ref())?
                    }
                    Isolation::Host => on_host::add(&git, &record, secrets.as_ref())?,
                }
            }
            let hook = Some(&choices.setup_hook[..]).filter(|lines| !lines.is_empty());
            let lines = || dependencies::commands(hook, &self.config.worktrees, &record.path);
            match record.isolation {
                Isolation::Sandbox => Cage::new(self, &record)?.furnish(lines)?,
                Isolation::Host => on_host::install(self, &record, &lines())?,
            }
            record.is_complete = true;
            record.write(self.dirs)?;
            ui::notice(format_args!("{name} is at {}", record.path.display()));
            Ok::<_, Error>(record)
        };
        self.launch(
            &created().context(|| format!("cannot create the worktree {name}"))?,
            args,
        )
    }

    /// The record of an earlier `create` that is to go on, if there is one.
    fn unfinished(&self, name: &str, choices: &Choices) -> Result<Option<Record>> {
        let Some(known) = Record::read(&self.git_dir, name, self.dirs)? else {
            return Ok(None);
        };
        known.require_isolation(choices.isolation)?;
        match (known.path.exists(), known.isolation) {
            (true, _) if known.is_complete => {
                Err(Error::new("it exists").hint(format!("boks -w enter {name} returns to it")))
            }
            (true, _) => Ok(Some(known)),
            (false, Isolation::Sandbox) => Ok(None),
            // git still lists it, with its branch checked out.
            (false, Isolation::Host) => {
                on_host::remove(&Git::trusting(&self.git_dir), &known).map(|()| None)
            }
        }
    }

    fn new_record(&self, name: &str, choices: &Choices) -> Result<Record> {
        let (config, known) = (&self.config.worktrees, self.unfinished(name, choices)?);
        let path = match &known {
            Some(known) => known.path.clone(),
            None => self.vacancy(name, choices)?,
        };
        let choose = |flag: &Option<String>, key, default: &str| {
            flag.as_deref().or(text(key)).unwrap_or(default).to_owned()
        };
        Ok(Record {
            name: name.into(),
            git_dir: self.git_dir.clone(),
            path,
            isolation: known
                .as_ref()
                .map(|known| known.isolation)
                .or(choices.isolation)
                .or(config.isolation)
                .unwrap_or_default(),
            firewall: choices.firewall.or(config.firewall).unwrap_or(true),
            harness: choose(&choices.harness, &config.harness, "claude"),
            template: choose(&choices.template, &config.template, template::BUILT_IN),
            is_complete: false,
            ..known.unwrap_or_default()
        })
    }

    /// A path for a new worktree, free of symlinks.
    fn vacancy(&self, name: &str, choices: &Choices) -> Result<PathBuf> {
        let root = match choices
            .root
            .as_deref()
            .or(text(&self.config.worktrees.root).map(Path::new))
        {
            Some(root) => self.repository.join(self.dirs.expand(root)?),
            None => self.dirs.data.join(dirs::WORKTREES).join(self.label()),
        };
        let made = own_files::create_folder(&root).and_then(|()| root.canonicalize());
        let path = made
            .context(|| format!("cannot create {}", root.display()))?
            .join(record::file_name(name));
        match path.symlink_metadata() {
            Ok(_) => Err(Error::new(format!("{} is in the way", path.display()))
                .hint("choose another name, or --root")),
            Err(_) => Ok(path),
        }
    }

    /// Tells this repository's folders from those of another with the same name.
    fn label(&self) -> String {
        let name = self
            .repository
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        format!(
            "{name}-{:.8}",
            crate::build::hash(&self.git_dir.as_os_str())
        )
    }

    fn record(&self, name: &str) -> Result<Record> {
        Record::read(&self.git_dir, name, self.dirs)?.ok_or_else(|| {
            Error::new(format!(
                "{} has no worktree called {name}",
                self.repository.display()
            ))
            .hint("boks -w ls lists them")
            .with_status(Status::UnknownWorktree)
        })
    }

    pub fn enter(&self, name: &str, choices: &Choices, args: &[OsString]) -> Result<Exit> {
        let mut record = self.record(name)?;
        record.require_isolation(choices.isolation)?;
        if !record.is_complete || !record.path.is_dir() {
            return Err(Error::new(format!(
                "cannot enter {name}: it is unfinished, or its folder is gone"
            ))
            .hint(format!("boks -w create {name} mends that")));
        }
        if choices
            .firewall
            .is_some_and(|firewall| firewall != record.firewall)
        {
            return Err(Error::new(format!(
                "cannot enter {name} with another firewall setting than it was created with"
            )));
        }
        record.harness = choices.harness.clone().unwrap_or(record.harness);
        record.template = choices.template.clone().unwrap_or(record.template);
        self.launch(&record, args)
    }

    fn launch(&self, record: &Record, args: &[OsString]) -> Result<Exit> {
        let harness = Harness::named(&record.harness, &self.config)?;
        let command = [&harness.command, args].concat();
        match record.isolation {
            Isolation::Sandbox => Cage::new(self, record)?.launch(&harness, &command),
            Isolation::Host => Err(on_host::launch(self, record, &command)),
        }
    }

    pub fn teardown(&self, name: &str, force: bool) -> Result<()> {
        let _turn = Record::take_turn(&self.git_dir, name, self.dirs)?;
        let record = self.record(name)?;
        let git = Git::at(&self.git_dir, record.isolation)?;
        let losses = match record.isolation {
            _ if !record.path.join(".git").exists() => {
                let first = record.path.read_dir().into_iter().flatten().next();
                let loss =
                    first.map(|_| "all its files, which git cannot check, as .git is gone".into());
                Ok(loss.into_iter().collect())
            }
            // No agent has been in it.
            Isolation::Sandbox
                if !record.path.join(".git/index").exists() && !record.is_complete =>
            {
                Ok(Vec::new())
            }
            Isolation::Sandbox => Cage::new(self, &record).and_then(|cage| cage.wind_up()),
            Isolation::Host => on_host::losses(&record),
        };
        let losses = losses.map(|losses| [losses, secrets::losses(&record)].concat());
        let refusal = |cause| {
            Error::new(format!("cannot tear down {name}: {cause}"))
                .hint("--force tears it down all the same")
        };
        match losses {
            Ok(losses) if !force && !losses.is_empty() => {
                return Err(refusal(format!("that would lose\n{}", losses.join("\n"))));
            }
            Err(error) if !force => return Err(refusal(error.to_string())),
            Err(error) => ui::alert(format_args!(
                "tearing down {name}, though its last commits may not be saved: {error}"
            )),
            Ok(_) => {}
        }
        Place::of(&record.path, self.dirs).remove(true)?;
        match record.isolation {
            Isolation::Sandbox => clone::remove(&git, &record)?,
            Isolation::Host => on_host::remove(&git, &record)?,
        }
        record.delete(self.dirs)
    }

    /// The workspace of a sandboxed worktree, for the verbs that any workspace has.
    pub fn blueprint(&self, record: &Record) -> Result<Blueprint> {
        cage::blueprint(self, record)
    }
}

fn text(value: &Option<Text>) -> Option<&str> {
    value.as_deref().map(String::as_str)
}
