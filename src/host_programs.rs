//! Finding the host's own programs on a PATH that may begin with boks's shims.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::Access;

/// The first program of that name that is not a shim.
///
/// Relative PATH entries are passed over: they would let the work directory supply the program.
pub fn find(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    folders()
        .into_iter()
        .map(|folder| folder.join(name.as_ref()))
        .find(|file| is_executable(file) && !is_shim(file))
}

/// A host program whose own children cannot reach a shim either.
pub fn command(name: impl AsRef<OsStr>) -> Option<Command> {
    let mut command = Command::new(find(name)?);
    let without_shims = folders().into_iter().filter(|folder| {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        !entries.any(|entry| is_shim(&entry.path()))
    });
    command.env("PATH", env::join_paths(without_shims).ok()?);
    Some(command)
}

/// Whether `file` is a link to a boks binary under a tool's name.
pub fn is_shim(file: &Path) -> bool {
    let named_boks = |path: &Path| path.file_name() == Some(OsStr::new("boks"));
    let Ok(target) = fs::read_link(file) else {
        return false;
    };
    !named_boks(file)
        && (named_boks(&target) || file.canonicalize().is_ok_and(|real| named_boks(&real)))
}

pub fn is_executable(file: &Path) -> bool {
    rustix::fs::access(file, Access::EXEC_OK).is_ok() && file.is_file()
}

/// The absolute entries of PATH.
pub fn folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .collect()
}
