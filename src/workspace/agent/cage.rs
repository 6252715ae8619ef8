//! An agent in a workspace. Whatever has to read its clone runs in there too.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::Path;

use super::git::Git;
use super::harness::Harness;
use super::{Agents, Record, branch, dependencies, template};
use crate::backend::Exit;
use crate::config::values::Parsed;
use crate::config::workspace::Mode;
use crate::error::{Context, Error, Result};
use crate::workspace::{Blueprint, Call, Session};
use crate::{store, ui};

const CACHES: &str = "/var/cache/boks";
/// How much of an answer from the sandbox is read.
const LONGEST_ANSWER: u64 = 64 << 10;

pub fn blueprint(agents: &Agents, record: &Record) -> Result<Blueprint> {
    let (folder, mut definition) = template::load(&record.template, agents.dirs)?;
    if folder.starts_with(&record.path) {
        return Err(Error::new(format!(
            "cannot use the template in {}: the agent could change it",
            folder.display()
        )));
    }
    let harness = Harness::named(&record.harness, &agents.config)?.entry;
    definition.secrets.extend(harness.pass_env);
    definition.network.allow_hosts.extend(harness.allow_hosts);
    definition.network.mode = match (record.firewall, definition.network.mode) {
        (false, _) => Some(Parsed(Mode::On)),
        (true, Some(Parsed(Mode::On))) => Some(Parsed(Mode::Allowlist)),
        (true, mode) => mode,
    };
    // The template's set-up would run before the clone has its files.
    definition.setup.splice(
        ..0,
        [Parsed(
            "test -e .git/index || git read-tree -u --reset HEAD".into(),
        )],
    );
    let mut caches = Vec::new();
    for cache in dependencies::caches(
        &agents.config.worktrees.caches,
        &agents.repository,
        agents.dirs,
    )? {
        // One repository's agents cannot poison another's.
        let own = || {
            agents
                .dirs
                .store
                .join(store::CACHES)
                .join(format!("worktrees-{}", agents.label()))
                .join(cache.name)
        };
        let target = Path::new(CACHES).join(cache.name);
        definition
            .env
            .entry(Parsed(cache.variable.parse()?))
            .or_insert(Parsed(target.display().to_string()));
        caches.push((cache.folder.clone().unwrap_or_else(own), target));
    }
    Ok(Blueprint {
        top: record.path.clone(),
        definition,
        folder,
        ports_may_move: true,
        ignored: Vec::new(),
        borrowed_objects: Some(
            record
                .git_dir
                .join("objects")
                .canonicalize()
                .context(|| "cannot find the repository's objects")?,
        ),
        caches,
    })
}

pub struct Cage<'a> {
    agents: &'a Agents<'a>,
    record: &'a Record,
    session: Session<'a>,
}

impl<'a> Cage<'a> {
    pub fn new(agents: &'a Agents, record: &'a Record) -> Result<Self> {
        let session = Session::new(blueprint(agents, record)?, agents.dirs, agents.options);
        Ok(Self {
            agents,
            record,
            session,
        })
    }

    /// Checks the files out, and runs the commands that `lines` then gives.
    pub fn furnish(&self, lines: impl FnOnce() -> Vec<String>) -> Result<()> {
        let furnish = || {
            let call = self.session.up(false)?;
            for line in lines() {
                if self.session.step(&call, &line, io::stderr().as_fd())? != Exit::Code(0) {
                    self.notices().iter().for_each(ui::notice);
                    return Err(Error::new(format!("`{line}` failed"))
                        .hint("run the same command again once that is mended"));
                }
            }
            Ok(())
        };
        furnish().inspect_err(|_| drop(self.session.place.down()))
    }

    pub fn launch(&self, harness: &Harness, command: &[OsString]) -> Result<Exit> {
        // Starting afresh would end another agent that is at work in it.
        let is_in_use = Call::to(&self.session.place)?.is_some_and(|call| call.status.visitors > 1);
        let call = if is_in_use {
            self.session.reach()
        } else {
            self.session.up(false)
        }?;
        let home = self.session.place.instance().join("home");
        let exit = harness
            .log_in(&self.agents.config, self.agents.dirs.home.as_deref(), &home)
            .and_then(|()| self.session.run(&call, command, &self.record.path));
        drop(call);
        self.notices().iter().for_each(ui::notice);
        let fetched = self.leaving(|call| self.fetch_back(call));
        let exit = exit?;
        fetched.map(|()| exit).map_err(|error| {
            error
                .hint("the commits stay in the worktree, and the next exit or teardown tries again")
        })
    }

    /// Fetches the branch back, and gives a line for each thing that deleting the clone would lose.
    pub fn wind_up(&self) -> Result<Vec<String>> {
        self.leaving(|call| {
            self.fetch_back(call)?;
            // As the repository has it, since the agent can commit to the clone's.
            let git = Git::at(&self.record.git_dir, self.record.isolation)?;
            let base = self.record.base.as_ref().and_then(|base| git.commit(base));
            let script = format!(
                "git status --porcelain --untracked-files=normal && git stash list && \
                 git log --format='commit %h, which is not on the branch: %s' HEAD --branches --tags --not {} {} --remotes",
                self.quoted_branch()?,
                base.unwrap_or_default(),
            );
            let mut losses: Vec<_> = self.ask(call, &script)?.lines().map(String::from).collect();
            losses.extend((call.status.visitors > 1).then(|| "the work of a command that is running in it".into()));
            Ok(losses)
        })
    }

    /// Stops the workspace afterwards unless it is in use, so that nothing of the agent's lingers.
    fn leaving<T>(&self, work: impl FnOnce(&Call) -> Result<T>) -> Result<T> {
        let call = self.session.reach()?;
        let result = work(&call);
        let is_alone = Call::to(&self.session.place)?.is_none_or(|last| last.status.visitors <= 2);
        if is_alone {
            self.session.place.down()?;
        }
        result
    }

    fn notices(&self) -> Vec<String> {
        Call::to(&self.session.place)
            .ok()
            .flatten()
            .map(|call| call.status.notices)
            .unwrap_or_default()
    }

    fn quoted_branch(&self) -> Result<String> {
        Ok(shlex::try_quote(&self.record.branch())?.into())
    }

    fn fetch_back(&self, call: &Call) -> Result<()> {
        let fetch = || {
            let (git, branch) = (
                Git::at(&self.record.git_dir, self.record.isolation)?,
                self.quoted_branch()?,
            );
            let tip = self.ask(call, &format!("git rev-parse --verify {branch}"))?;
            if tip.len() < 40 || !tip.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                return Err(Error::new("the clone does not say where it is"));
            }
            if git.commit(&tip).is_some() {
                return branch::take_back(&git, self.record, &tip, None);
            }
            let script = format!(
                "said=$(git bundle create --quiet - {branch} --not {} 2>&1 >&3) || {{ echo \"$said\"; exit 1; }}",
                self.record.start
            );
            let bundle = self.capture(call, &format!("exec 3>&1; {script}"))?;
            branch::take_back(&git, self.record, &tip, Some(bundle.path()))
        };
        fetch().context(|| format!("cannot fetch the branch {} back", self.record.name))
    }

    fn ask(&self, call: &Call, script: &str) -> Result<String> {
        Ok(start_of(self.capture(call, script)?.as_file())?)
    }

    /// Through a pipe, so that the sandbox never holds a file of the host's.
    fn capture(&self, call: &Call, script: &str) -> Result<tempfile::NamedTempFile> {
        let (file, (mut reader, writer)) = (tempfile::NamedTempFile::new()?, io::pipe()?);
        let exit = std::thread::scope(|scope| {
            let copier = crate::sys::child::without_signals(|| {
                scope.spawn(|| io::copy(&mut reader, &mut file.as_file()))
            });
            let exit = self.session.step(call, script, writer.as_fd());
            drop(writer);
            copier.join().expect("copying does not panic")?;
            exit
        })?;
        match exit {
            Exit::Code(0) => Ok(file),
            _ => Err(Error::new(format!(
                "git failed in the sandbox: {}",
                start_of(file.as_file())?
            ))),
        }
    }
}

fn start_of(mut file: &std::fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(LONGEST_ANSWER).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}
