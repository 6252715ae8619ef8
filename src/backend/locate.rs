//! Finds paths and commands in a sandbox that does not exist yet.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result, Status};
use crate::plan::{Content, Mask, Plan};
use crate::symlinks::under;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// The host path that supplies `path`, in whose folders there is no symlink. Boks's own files and
/// folders have none.
pub fn source(plan: &Plan, path: &Path) -> Option<PathBuf> {
    let Some((target, mount)) = plan.mounts.covering(path) else {
        return Some(under(plan.root.tree()?, path));
    };
    match &mount.content {
        Content::Host { path: host, .. } => Some(under(host, path.strip_prefix(target).ok()?)),
        _ => None,
    }
}

/// Where the absolute `path` leads inside the sandbox. `None` for a loop.
pub fn follow(plan: &Plan, path: &Path) -> Option<PathBuf> {
    let (mut end, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Some(end),
            Some(Component::ParentDir) => drop(end.pop()),
            Some(Component::CurDir) => {}
            Some(part) => end.push(part),
        }
        rest = parts.as_path().to_owned();
        let link = match plan.mounts.get(&end).map(|mount| &mount.content) {
            Some(Content::Link(to) | Content::Mask(Mask::Redirected(to))) => Some(to.clone()),
            _ => source(plan, &end).and_then(|host| host.read_link().ok()),
        };
        if let Some(link) = link {
            links = Some(links + 1).filter(|&links| links <= MOST_LINKS)?;
            end.pop();
            rest = link.join(rest);
        }
    }
}

/// Where the command may be, in order.
pub fn candidates(plan: &Plan) -> Vec<PathBuf> {
    let program = &plan.command[0].value;
    match plan.env.get(OsStr::new("PATH")) {
        _ if program.is_empty() => Vec::new(),
        Some(path) if !program.as_bytes().contains(&b'/') => std::env::split_paths(&path.value)
            .map(|folder| folder.join(program))
            .collect(),
        _ => vec![program.into()],
    }
}

#[cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, reason = "an engine only asks whether there is one")
)]
pub struct Program {
    /// As it is found inside, before any symlink is followed.
    pub found: PathBuf,
    pub source: PathBuf,
}

/// Searches as a shell does: a file that cannot be run is passed over, but remembered.
pub fn program(plan: &Plan) -> Result<Program> {
    let mut error = not_found(plan);
    for found in candidates(plan).iter().map(|path| plan.cwd.join(path)) {
        let Some(source) = follow(plan, &found).and_then(|end| source(plan, &end)) else {
            continue;
        };
        match source.metadata() {
            Ok(meta) if meta.is_file() && meta.permissions().mode() & 0o111 != 0 => {
                return Ok(Program { found, source });
            }
            Ok(_) => error = denied(plan),
            Err(_) => {}
        }
    }
    Err(error)
}

pub fn cannot_run(plan: &Plan, cause: impl std::fmt::Display) -> Error {
    let name = plan.command[0].value.display();
    Error::new(format!("cannot run {name}: {cause}")).with_status(Status::NotExecutable)
}

pub fn not_found(plan: &Plan) -> Error {
    cannot_run(plan, "the sandbox has no such command")
        .hint("check the spelling, and that the image has it; --explain shows the command and the mounts")
        .with_status(Status::NotFound)
}

pub fn denied(plan: &Plan) -> Error {
    cannot_run(plan, "permission denied").hint("it has to be an executable file inside the sandbox")
}
