//! What the paths in a tool's arguments mean inside the sandbox.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::Draft;
use crate::error::{Error, Result};
use crate::origin::{Origin, Sourced};
use crate::plan::Content;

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

/// Passes on the descriptors that arguments name, and guards against output that would vanish.
pub fn follow_up(draft: &mut Draft) -> Result<()> {
    let may_leave = |path: &&Path| path.is_absolute() || path.starts_with("..");
    for path in paths_in(draft.inputs.command).filter(may_leave) {
        let inside = tidy(&draft.plan.cwd.join(path));
        if let Some(fd) = descriptor(&inside) {
            draft.plan.descriptors.push(fd);
        } else if is_discarded(draft, &inside) {
            if draft.powers.rw.is_some() {
                return Err(would_be_lost(draft, path));
            }
            draft.plan.discarded.push(inside);
        }
    }
    draft.plan.descriptors.sort_unstable();
    draft.plan.descriptors.dedup();
    Ok(())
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

/// The caller's descriptor that `<(...)` stands for. boks's own are all closed on exec.
fn descriptor(path: &Path) -> Option<RawFd> {
    let number = path
        .strip_prefix("/dev/fd")
        .or_else(|_| path.strip_prefix("/proc/self/fd"))
        .ok()?;
    let fd = number.to_str()?.parse().ok().filter(|&fd| fd > 2)?;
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
