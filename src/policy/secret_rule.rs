//! How a secret file in the project is masked, which depends on whether git will look at it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Draft;
use crate::error::Result;
use crate::plan::{Kind, Mask};
use crate::repo::{IgnoreRules, Repository};

pub struct SecretRule {
    /// `None` without the `git` capability. By work tree.
    repositories: Option<BTreeMap<PathBuf, IgnoreRules>>,
    home: Option<PathBuf>,
    pub mask: Mask,
}

impl SecretRule {
    pub fn new(draft: &Draft) -> Self {
        // `git add -f .env` and `git stash --all` would store the empty file and succeed.
        let stores = |word: &std::ffi::OsStr| {
            ["add", "git", "stage", "stash", "update-index"]
                .iter()
                .any(|name| Path::new(word).ends_with(name))
        };
        let may_store = draft.powers.git.and(draft.powers.rw).is_some()
            && draft.inputs.command.iter().any(|word| stores(&word.value));
        Self {
            repositories: draft.powers.git.map(|_| BTreeMap::new()),
            home: draft.home.clone(),
            mask: if may_store {
                Mask::Denied(Kind::File)
            } else {
                Mask::Empty
            },
        }
    }

    /// Whether hiding the file could make git record a change that nobody made.
    pub fn is_gits_concern(&mut self, file: &Path) -> Result<bool> {
        let Some(known) = &mut self.repositories else {
            return Ok(false);
        };
        let Some(repository) = file.parent().and_then(Repository::find) else {
            return Ok(false);
        };
        if !known.contains_key(&repository.work_tree) {
            known.insert(
                repository.work_tree.clone(),
                IgnoreRules::load(&repository, self.home.as_deref())?,
            );
        }
        Ok(!known[&repository.work_tree].is_untracked_and_ignored(file))
    }
}
