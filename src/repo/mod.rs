//! Finding the project's root and its git directories.
//!
//! Everything here is read from a tree that nobody has vetted, so no host git is run and a pointer
//! counts only if what it points at points back.

mod ignored;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use ignored::IgnoreRules;

use crate::small_file;

/// The nearest folder at or above `cwd` with a `.git` or a `.boksrc`, or else `cwd` itself.
pub fn project_root(cwd: &Path, home: Option<&Path>) -> PathBuf {
    let marked = |folder: &&Path| has_marker(folder, ".git") || has_marker(folder, ".boksrc");
    let root = cwd.ancestors().find(marked);
    root.filter(|root| can_be_project(root, home))
        .unwrap_or(cwd)
        .to_owned()
}

/// The home directory and what is above it hold far more than one project.
pub fn can_be_project(folder: &Path, home: Option<&Path>) -> bool {
    let home = home.map(|home| home.canonicalize().unwrap_or_else(|_| home.to_owned()));
    folder.parent().is_some() && !home.is_some_and(|home| home.starts_with(folder))
}

fn has_marker(folder: &Path, name: &str) -> bool {
    // Anyone can plant a marker in a shared folder such as /tmp.
    folder.join(name).symlink_metadata().is_ok()
        && folder
            .metadata()
            .is_ok_and(|meta| meta.mode() & 0o1002 != 0o1002)
}

/// All paths are free of symlinks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub work_tree: PathBuf,
    /// This worktree's HEAD and index.
    pub git_dir: PathBuf,
    /// Objects, refs and config, shared by all worktrees.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository that `cwd` is in, unless its `.git` is a pointer that does not check out.
    pub fn find(cwd: &Path) -> Option<Self> {
        Self::at(cwd.ancestors().find(|folder| has_marker(folder, ".git"))?)
    }

    /// The repository whose `.git` is directly in `work_tree`.
    pub fn at(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let own = |git_dir: PathBuf| Self {
            work_tree: work_tree.to_owned(),
            common_dir: git_dir.clone(),
            git_dir,
        };
        if dot_git.symlink_metadata().ok()?.is_dir() {
            return Some(own(dot_git));
        }
        let git_dir = pointer_target(&dot_git)?;
        if let Some(back) = path_in(&git_dir.join("gitdir"), b"") {
            // The layout says where the common directory is; its `commondir` file could name any.
            let worktrees = git_dir.parent().filter(|dir| dir.ends_with("worktrees"))?;
            let common_dir = worktrees.parent()?.to_owned();
            let back = back.parent()?.canonicalize().ok()?;
            return (back == work_tree).then(|| Self {
                common_dir,
                ..own(git_dir)
            });
        }
        if git_dir.starts_with(work_tree) {
            return Some(own(git_dir));
        }
        let submodule = own(git_dir);
        let back = submodule.config_paths("core", "worktree").pop()?;
        (submodule.git_dir.join(back).canonicalize().ok()? == work_tree).then_some(submodule)
    }

    /// Files and folders outside `.git` that git would run or obey: hooks and included config.
    pub fn executable_config(&self) -> Vec<PathBuf> {
        let hooks = self.config_paths("core", "hookspath").into_iter();
        let includes = ["include", "includeif"].map(|section| self.config_paths(section, "path"));
        let includes = includes.into_iter().flatten();
        hooks
            .map(|path| self.work_tree.join(path))
            .chain(includes.map(|path| self.common_dir.join(path)))
            .collect()
    }

    fn config_paths(&self, section: &str, key: &str) -> Vec<PathBuf> {
        let files = [
            self.common_dir.join("config"),
            self.git_dir.join("config.worktree"),
        ];
        files
            .iter()
            .flat_map(|file| config_paths(file, section, key))
            .collect()
    }
}

/// Where git looks for the user's config and ignore file, besides `~/.gitconfig`.
pub fn user_folder(home: &Path) -> PathBuf {
    let xdg = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    xdg.map_or_else(|| home.join(".config"), PathBuf::from)
        .join("git")
}

/// The `.git` file of each linked worktree.
pub fn linked_worktrees(common_dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(common_dir.join("worktrees"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| path_in(&entry.path().join("gitdir"), b""))
        .filter(|dot_git| dot_git.ends_with(".git"))
}

/// Where a `.git` file or symlink leads.
pub fn pointer_target(dot_git: &Path) -> Option<PathBuf> {
    let target = path_in(dot_git, b"gitdir: ").unwrap_or_else(|| dot_git.to_owned());
    target.canonicalize().ok().filter(|target| target.is_dir())
}

/// Every value of a key in one git config file, in any subsection. `key` is in lower case.
fn config_paths(file: &Path, section: &str, key: &str) -> Vec<PathBuf> {
    let text = small_file::read(file).unwrap_or_default();
    // Few configs have the keys that matter here, and looking costs less than parsing.
    if !text
        .windows(key.len())
        .any(|word| word.eq_ignore_ascii_case(key.as_bytes()))
    {
        return Vec::new();
    }
    let metadata = gix_config::file::Metadata::api();
    let Ok(config) = gix_config::File::from_bytes_no_includes(&text, metadata, Default::default())
    else {
        return Vec::new();
    };
    let sections = config.sections_by_name(section).into_iter().flatten();
    sections
        .flat_map(|section| section.values(key))
        .map(|value| PathBuf::from(OsStr::from_bytes(&value)))
        .collect()
}

/// The path on a file's only line, after `prefix`, made absolute from the file's folder.
fn path_in(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = small_file::read(file)?;
    let path = OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end());
    Some(file.parent()?.join(path))
}
