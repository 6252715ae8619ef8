//! What a tool's entry brings along from the user's home and project.

mod ancestors;
mod caches;
mod dotenv;
mod dotfiles;
mod git;
mod ssh_config;

pub use git::names_global_config;
use std::path::{Path, PathBuf};

use super::Draft;
use crate::error::Result;
use crate::origin::Origin;
use crate::plan::{Content, HOME};

/// Needs the sandbox's PATH to be final.
pub fn grant(draft: &mut Draft) -> Result<()> {
    dotenv::inject(draft)?;
    ancestors::show(draft);
    dotfiles::show(draft)?;
    git::configure(draft)?;
    // Last, since a cache has to hold the mount points of all that is shown inside it.
    caches::attach(draft)
}

fn in_home(relative: impl AsRef<Path>) -> PathBuf {
    Path::new(HOME).join(relative)
}

/// Host files that a config file includes, each rewritten and given a place in the sandbox.
struct Copies {
    folder: &'static str,
    purpose: &'static str,
    sources: Vec<PathBuf>,
    done: usize,
}

impl Copies {
    fn new(folder: &'static str, purpose: &'static str) -> Self {
        Self {
            folder,
            purpose,
            sources: Vec::new(),
            done: 0,
        }
    }

    /// Where the copy of `source` will be. Files that include each other are copied once.
    fn place_of(&mut self, source: PathBuf) -> String {
        let known = self.sources.iter().position(|known| *known == source);
        let number = known.unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        });
        format!("{}/include-{number}", self.folder)
    }

    /// Makes each copy with `rewrite`, which may ask for further ones.
    fn make(
        mut self,
        draft: &mut Draft,
        rewrite: impl Fn(&mut Draft, &mut Self, &Path) -> Result<Vec<u8>>,
    ) -> Result<()> {
        while let Some(source) = self.sources.get(self.done).cloned() {
            let content = Content::File(rewrite(draft, &mut self, &source)?);
            let place = self.place_of(source);
            let mounts = &mut draft.plan.mounts;
            mounts.set(place, content, Origin::Host, self.purpose);
            self.done += 1;
        }
        Ok(())
    }
}

/// `file` in its real folder, so that a file has one name however it is reached. A symlink in the
/// last place stays, because what it includes is looked for beside the link.
fn in_real_folder(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?.canonicalize().ok()?;
    Some(folder.join(file.file_name()?)).filter(|file| file.is_file())
}

/// The entries of `folder` whose names match `pattern`, in order.
fn matching(folder: &Path, pattern: &str) -> Vec<std::ffi::OsString> {
    if !is_glob(pattern) {
        return vec![pattern.into()];
    }
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name())
        .filter(|name| pattern.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."))
        .filter(|name| super::protected::matches(pattern, name))
        .collect();
    names.sort_unstable();
    names
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}
