//! Which files git leaves alone: those that are ignored and not tracked.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::pattern::Case;
use gix_index::hash::Kind;

use super::{Repository, config_paths, user_folder};
use crate::error::{Error, Result};

pub struct IgnoreRules {
    work_tree: PathBuf,
    index: gix_index::File,
    /// The user's and the repository's rules, below any `.gitignore`.
    excludes: gix_ignore::Search,
}

impl IgnoreRules {
    pub fn load(repository: &Repository, home: Option<&Path>) -> Result<Self> {
        let formats = repository.config_paths("extensions", "objectformat");
        let sha256 = formats.iter().any(|format| format == Path::new("sha256"));
        let hash = if sha256 { Kind::Sha256 } else { Kind::Sha1 };
        let file = repository.git_dir.join("index");
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot read {}: {cause}", file.display()))
                .hint("boks needs the index to tell which secret files git tracks")
        };
        if file.metadata().is_ok_and(|meta| !meta.is_file()) {
            return Err(unreadable(&"it is not a regular file"));
        }
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            ..Default::default()
        };
        let index = gix_index::File::at_or_default(&file, hash, true, options)
            .map_err(|error| unreadable(&error))?;

        let mut excludes = gix_ignore::Search::default();
        let info = repository.common_dir.join("info/exclude");
        for file in global_ignore_file(repository, home)
            .into_iter()
            .chain([info])
        {
            add_rules(&mut excludes, &file, None);
        }
        Ok(Self {
            work_tree: repository.work_tree.clone(),
            index,
            excludes,
        })
    }

    pub fn is_untracked_and_ignored(&self, file: &Path) -> bool {
        let Ok(relative) = file.strip_prefix(&self.work_tree) else {
            return false;
        };
        let bytes = |path: &'_ Path| path.as_os_str().as_bytes().to_vec();
        if self
            .index
            .entry_range(bytes(relative).as_slice().into())
            .is_some()
        {
            return false;
        }
        // Nothing below an ignored folder can be included again, so ask from the top down.
        let mut rules = self.excludes.clone();
        let mut path = PathBuf::new();
        relative.components().any(|name| {
            let gitignore = self.work_tree.join(&path).join(".gitignore");
            add_rules(&mut rules, &gitignore, Some(&self.work_tree));
            path.push(name);
            let (text, is_folder) = (bytes(&path), Some(path != relative));
            rules
                .pattern_matching_relative_path(text.as_slice().into(), is_folder, Case::Sensitive)
                .is_some_and(|found| !found.pattern.is_negative())
        })
    }
}

fn add_rules(rules: &mut gix_ignore::Search, file: &Path, root: Option<&Path>) {
    if let Some(text) = crate::small_file::read(file) {
        rules
            .add_patterns_buffer(&text, file, root, Default::default())
            .expect("an ignore file is below the root that it is given with");
    }
}

fn global_ignore_file(repository: &Repository, home: Option<&Path>) -> Option<PathBuf> {
    let home = home?;
    let xdg = user_folder(home);
    let named = [xdg.join("config"), home.join(".gitconfig")]
        .iter()
        .flat_map(|file| config_paths(file, "core", "excludesfile"))
        .chain(repository.config_paths("core", "excludesfile"))
        .last();
    Some(match named {
        Some(path) => path
            .strip_prefix("~")
            .map_or(path.clone(), |rest| home.join(rest)),
        None => xdg.join("ignore"),
    })
}
