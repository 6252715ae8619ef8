//! Shims: links to boks under a tool's name.
//!
//! A link cannot carry `@VERSION` or `:PACKAGES`, so a shim that has them also has a pin: a file
//! of its name, in the data folder, that holds the whole spec.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::config::spec::ToolSpec;
use crate::config::values::ToolName;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::host_programs::{self, is_shim};
use crate::own_files;

/// The tool that boks stands for when it is started as `argv0`, if that is not its own name.
pub fn name_in(argv0: &OsStr) -> Option<&str> {
    let name = Path::new(argv0).file_name()?.to_str()?;
    // Downloads and package managers decorate the name: `boks-x86_64`, `.boks-wrapped`.
    let suffix = name.trim_start_matches('.').strip_prefix("boks");
    let is_own = suffix.is_some_and(|suffix| !suffix.starts_with(char::is_alphabetic));
    (!is_own).then_some(name)
}

/// What the shim called `name` runs.
pub fn spec_of(name: &str, dirs: &Dirs) -> Result<ToolSpec> {
    let pin = pin(name, dirs);
    match fs::read_to_string(&pin) {
        Ok(spec) => spec.trim_end().parse(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => name.parse(),
        Err(error) => Err(error).context(|| format!("cannot read {}", pin.display())),
    }
}

/// What the shims in `folder` run, by name.
pub fn list(folder: &Path, dirs: &Dirs) -> Result<Vec<ToolSpec>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let shims = entries.filter(|entry| is_shim(&entry.path()));
    let mut names: Vec<_> = shims
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names.iter().map(|name| spec_of(name, dirs)).collect()
}

/// The place of a shim, which is free or holds one already.
pub struct Shim<'a> {
    pub link: PathBuf,
    pin: PathBuf,
    tool: &'a ToolSpec,
}

impl<'a> Shim<'a> {
    pub fn place(tool: &'a ToolSpec, folder: &Path, dirs: &Dirs) -> Result<Self> {
        // A program of the host that is named by its path gets a shim of its file's name.
        let name = tool.name.rsplit('/').next().unwrap_or_default();
        name.parse::<ToolName>()?;
        if name_in(name.as_ref()).is_none() {
            return Err(Error::new("that name is boks's own"));
        }
        if tool.is_path() && !tool.name.starts_with('/') {
            return Err(Error::new(
                "a shim runs from any folder, so it needs an absolute path",
            ));
        }
        let link = folder.join(name);
        if link.symlink_metadata().is_ok() && !is_shim(&link) {
            return Err(
                Error::new(format!("{} is not a shim of boks", link.display()))
                    .hint("boks leaves it alone; move it, or set another shim_dir in boks.toml"),
            );
        }
        Ok(Self {
            link,
            pin: pin(name, dirs),
            tool,
        })
    }

    pub fn exists(&self) -> bool {
        is_shim(&self.link)
    }

    /// Makes the shim, or points it at `boks` again, with no moment at which it is missing.
    pub fn install(&self, boks: &Path) -> Result<()> {
        let folder = self.link.parent().expect("it is in the shims' folder");
        fs::create_dir_all(folder).context(|| format!("cannot create {}", folder.display()))?;
        if self.link.file_name() == Some(self.tool.to_string().as_ref()) {
            remove(&self.pin)?;
        } else {
            own_files::replace(&self.pin, format!("{}\n", self.tool).as_bytes())?;
        }
        if self.exists() {
            let draft = tempfile::Builder::new().make_in(folder, |draft| symlink(boks, draft))?;
            draft.persist(&self.link)?;
            Ok(())
        } else {
            symlink(boks, &self.link).context(|| format!("cannot create {}", self.link.display()))
        }
    }

    pub fn uninstall(&self) -> Result<()> {
        remove(&self.link)?;
        remove(&self.pin)
    }
}

/// The path of this program that is likeliest to outlive an upgrade.
///
/// Package managers keep each version in a folder of its own and repoint one link on PATH, so
/// that link is better than the file that it leads to.
pub fn lasting_path_of_boks() -> Result<PathBuf> {
    let real = env::current_exe()?.canonicalize()?;
    let started_as = crate::sys::entry::arguments()
        .next()
        .and_then(|argv0| std::path::absolute(argv0).ok());
    let candidates = [host_programs::find("boks"), started_as, Some(real.clone())];
    let mut candidates = candidates.into_iter().flatten();
    candidates
        .find(|path| path.ends_with("boks") && path.canonicalize().is_ok_and(|path| path == real))
        .ok_or_else(|| {
            Error::new(format!(
                "shims are links to a file called boks, and this is {}",
                real.display()
            ))
            .hint("rename it to boks")
        })
}

fn pin(name: &str, dirs: &Dirs) -> PathBuf {
    dirs.data.join("pins").join(name)
}

fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.context(|| format!("cannot remove {}", file.display())),
    }
}
