//! The workspace that a folder is in: an agent's, or else the one that its project defines.

use std::path::Path;

use super::agent::{Agents, Record};
use super::{Place, Session, Source};
use crate::backend::Exit;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::run::project::Boksrc;
use crate::run::request::{Options, Request};

/// Runs a shim's command in the workspace, if the project says so.
pub fn intercept(request: &Request, dirs: &Dirs, cwd: &Path) -> Result<Option<Exit>> {
    let (name, options) = (&request.tool.name, &request.options);
    if options.no_project
        || !Boksrc::nearest(cwd).is_some_and(|boksrc| boksrc.intercepts(dirs, name))
        || Record::around(cwd, dirs).is_some()
    {
        return Ok(None);
    }
    let approved = source(cwd)?
        .approved(dirs)
        .map_err(|error| error.hint("to run without it, set BOKS_ARGS=--no-project"));
    let Some(blueprint) = approved? else {
        return Ok(None);
    };
    refuse_grants(options)?;
    let session = Session::new(blueprint, dirs, options);
    session
        .run(
            &session.reach()?,
            &[&[name.into()], &request.args[..]].concat(),
            cwd,
        )
        .map(Some)
}

fn source(cwd: &Path) -> Result<Source> {
    Source::find(cwd)?.ok_or_else(|| {
        Error::new(format!(
            "no workspace is defined at or above {}",
            cwd.display()
        ))
        .hint("add `workspace: { image: IMAGE }` to .boksrc, or a .devcontainer/devcontainer.json")
    })
}

/// It asks for approval if that is missing.
pub fn session<'a>(cwd: &Path, dirs: &'a Dirs, options: &'a Options) -> Result<Session<'a>> {
    refuse_grants(options)?;
    if let Some(record) = Record::around(cwd, dirs) {
        return Ok(Session::new(
            Agents::of(cwd, dirs, options)?.blueprint(&record)?,
            dirs,
            options,
        ));
    }
    let source = source(cwd)?;
    let file = source.file().display().to_string();
    let declined = || {
        Error::new(format!("cannot use {file}: you declined it")).hint("boks --trust approves it")
    };
    Ok(Session::new(
        source.approved(dirs)?.ok_or_else(declined)?,
        dirs,
        options,
    ))
}

/// Ignoring `--cap ro` would be worse than refusing it.
pub fn refuse_grants(options: &Options) -> Result<()> {
    let grants = &options.grants;
    let counts = [
        grants.capabilities.len(),
        grants.mounts.len(),
        grants.ports.len(),
        grants.allow_hosts.len(),
        grants.forwards.len(),
        options.compose.len(),
        options.package_files.len(),
    ];
    match counts.iter().any(|&count| count > 0) || options.image.is_some() || options.no_project {
        true => Err(Error::new(
            "cannot change a workspace's sandbox with options: only --env applies",
        )
        .hint("its definition says what it may have")),
        false => Ok(()),
    }
}

/// Stopping and looking need no approval, nor a definition that still parses.
pub fn place(cwd: &Path, dirs: &Dirs) -> Result<Place> {
    if let Some(record) = Record::around(cwd, dirs) {
        return Ok(Place::of(&record.path, dirs));
    }
    match (source(cwd), Place::around(cwd, dirs)) {
        (Ok(source), Some(known)) if known.top.starts_with(source.top()) => Ok(known),
        (Ok(source), _) => Ok(Place::of(source.top(), dirs)),
        (Err(error), known) => known.ok_or(error),
    }
}
