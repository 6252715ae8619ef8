//! What the paths in a tool's arguments mean inside the sandbox.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::Draft;
use crate::error::{Error, Result};
use crate::origin::{Origin, Sourced};
use crate::plan::Content;
use crate::symlinks;

/// Each typed argument as a path, and what follows its first `=`.
pub fn paths_in(command: &[Sourced<OsString>]) -> impl Iterator<Item = &Path> {
    let typed = command[1..]
        .iter()
        .filter(|word| word.origin == Origin::CommandLine);
    let readings = typed.flat_map(|word| {
        let word = word.value.as_bytes();
        [
            Some(word),
            word.iter()
                .position(|&byte| byte == b'=')
                .map(|at| &word[at + 1..]),
        ]
    });
    readings
        .flatten()
        .filter(|word| !word.is_empty())
        .map(|word| Path::new(OsStr::from_bytes(word)))
}

/// What follows the letters of an option, as in `-o/tmp/out`.
fn attached_path(word: &[u8]) -> Option<&Path> {
    let rest = word.strip_prefix(b"-")?;
    let letters = rest
        .iter()
        .take_while(|byte| byte.is_ascii_alphabetic())
        .count();
    let path = Path::new(OsStr::from_bytes(&rest[letters..]));
    (letters > 0 && (path.is_absolute() || path.starts_with(".."))).then_some(path)
}

/// Passes on the descriptors that arguments name, and guards against output that would vanish.
pub fn follow_up(draft: &mut Draft) -> Result<()> {
    let command = draft.inputs.command;
    let words = || paths_in(command).map(|path| path.as_os_str().as_bytes());
    draft.plan.descriptors = descriptors(command);

    let mut folders = Vec::new();
    for path in paths_in(command).chain(words().filter_map(attached_path)) {
        let Some(inside) = destination(draft, path) else {
            continue;
        };
        if is_discarded(draft, &inside) {
            if draft.powers.rw.is_some() {
                return Err(would_be_lost(draft, path));
            }
            draft.plan.discarded.push(inside.clone());
        }
        // Output is often named after the input, or after a prefix.
        folders.extend(
            inside
                .parent()
                .filter(|folder| is_discarded(draft, folder))
                .map(Path::to_owned),
        );
    }
    folders.sort_unstable();
    folders.dedup();
    draft.plan.discarded.extend(folders);
    Ok(())
}

/// Where an argument leads in the sandbox, if that may be outside the work directory.
fn destination(draft: &Draft, path: &Path) -> Option<PathBuf> {
    // Only a tool that may write can move a file away, so only for one are symlinks worth following.
    let route = draft
        .powers
        .rw
        .and_then(|_| symlinks::follow_from(draft.inputs.cwd, path).ok());
    let is_shown = |(link, _): &(PathBuf, _)| draft.showing(link).is_some();
    if let Some(route) = route.filter(|route| route.links.iter().any(is_shown)) {
        return draft.showing(&route.end).is_none().then_some(route.end);
    }
    let may_leave =
        path.is_absolute() || path.components().any(|part| part == Component::ParentDir);
    may_leave.then(|| tidy(&draft.plan.cwd.join(path)))
}

/// Without `.` and `..`.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            _ => tidy.push(part),
        }
        tidy
    })
}

/// The caller's descriptors that `<(...)` stands for, each once.
pub fn descriptors(command: &[Sourced<OsString>]) -> Vec<RawFd> {
    let named = paths_in(command).filter_map(|path| descriptor(path.as_os_str().as_bytes()));
    BTreeSet::from_iter(named).into_iter().collect()
}

/// boks's own are all closed on exec.
fn descriptor(word: &[u8]) -> Option<RawFd> {
    let (folder, number) = str::from_utf8(word).ok()?.rsplit_once('/')?;
    let is_named = folder.ends_with("/dev/fd") || folder.ends_with("/proc/self/fd");
    let fd = number.parse().ok().filter(|&fd| is_named && fd > 2)?;
    let flags = rustix::io::fcntl_getfd(crate::sys::inherited(fd)).ok()?;
    (!flags.contains(rustix::io::FdFlags::CLOEXEC)).then_some(fd)
}

fn is_discarded(draft: &Draft, path: &Path) -> bool {
    let Some((target, mount)) = draft.plan.mounts.covering(path) else {
        return false;
    };
    // Whoever writes /boks/home knows that it is the sandbox's.
    matches!(mount.content, Content::Scratch { .. }) && !target.starts_with("/boks")
}

fn would_be_lost(draft: &Draft, path: &Path) -> Error {
    let error = Error::new(format!(
        "cannot run {} with rw: {} is in a private folder that is discarded afterwards, so a file moved there would be lost",
        draft.inputs.name,
        path.display()
    ));
    match draft.powers.paths {
        None => error.hint("to use the host's path, add --cap paths"),
        Some(_) => error.hint("--cap paths does not grant that path; name it with --mount PATH:rw"),
    }
}
