//! `host` isolation: an ordinary git worktree, and an agent with all of the user's powers.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::git::Git;
use super::{Agents, Record, dependencies, secrets};
use crate::error::{Context, Error, Result, Status};
use crate::host_programs;

pub fn add(git: &Git, record: &Record, secrets: Option<&secrets::Copy>) -> Result<()> {
    let words = ["worktree", "add", "--quiet", "--"]
        .map(OsStr::new)
        .into_iter();
    git.run(words.chain([record.path.as_os_str(), record.name.as_ref()]))?;
    secrets.map_or(Ok(()), |secrets| secrets.put_in(&record.path))
}

fn in_worktree(agents: &Agents, record: &Record, mut command: Command) -> Result<Command> {
    let caches = dependencies::caches(
        &agents.config.worktrees.caches,
        &agents.repository,
        agents.dirs,
    )?;
    command.envs(
        caches
            .into_iter()
            .filter_map(|cache| Some((cache.variable, cache.folder?))),
    );
    command.current_dir(&record.path).env("PWD", &record.path);
    Ok(command)
}

pub fn install(agents: &Agents, record: &Record, lines: &[String]) -> Result<()> {
    for line in lines {
        let mut shell = in_worktree(agents, record, Command::new("/bin/sh"))?;
        let status = shell
            .args(["-c", line])
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status();
        if !status.context(|| "cannot run /bin/sh")?.success() {
            return Err(Error::new(format!("`{line}` failed"))
                .hint("run the same command again once that is mended"));
        }
    }
    Ok(())
}

/// Becomes the agent, and returns only if it cannot.
pub fn launch(agents: &Agents, record: &Record, command: &[OsString]) -> Error {
    let cannot = |cause: &dyn std::fmt::Display| {
        Error::new(format!("cannot run {}: {cause}", command[0].display()))
    };
    let Some(program) = host_programs::find(&command[0]).map(Command::new) else {
        return cannot(&"it is not on PATH")
            .hint("install it, or choose another with --harness")
            .with_status(Status::NotFound);
    };
    match in_worktree(agents, record, program) {
        Ok(mut program) => {
            let typed = agents.options.grants.env.iter();
            program.envs(typed.map(|variable| variable.value.clone()));
            cannot(&program.args(&command[1..]).exec()).with_status(Status::NotExecutable)
        }
        Err(error) => error,
    }
}

/// A line for each thing that deleting the worktree would lose.
pub fn losses(record: &Record) -> Result<Vec<String>> {
    let git = Git::trusting(&record.path);
    let changes = git.run(["status", "--porcelain", "--untracked-files=all"])?;
    let copy = record
        .secrets
        .as_ref()
        .map(|note| format!("?? {}", note.path.display()));
    let commits = git.run([
        "log",
        "--format=commit %h, which is on no branch: %s",
        "HEAD",
        "--not",
        "--branches",
        "--remotes",
        "--tags",
    ])?;
    let changes = changes
        .lines()
        .filter(|line| Some(*line) != copy.as_deref());
    Ok(changes.chain(commits.lines()).map(String::from).collect())
}

pub fn remove(git: &Git, record: &Record) -> Result<()> {
    let words = ["worktree", "remove", "--force", "--"]
        .map(OsStr::new)
        .into_iter();
    match git.run(words.chain([record.path.as_os_str()])) {
        Err(_) if !record.path.exists() => Ok(()),
        removed => removed.map(drop),
    }
}
