//! `ancestor_files`: the settings in the folders above the work directory.

use std::path::Path;

use crate::plan::{Access, Content, Kind};
use crate::policy::Draft;
use crate::policy::draft::real;
use crate::repo::{self, Repository};

pub fn show(draft: &mut Draft) {
    let (names, cwd) = (&draft.inputs.grants.ancestor_files, draft.inputs.cwd);
    // A work directory that had to move has no folders of the host above it.
    if names.is_empty() || draft.plan.cwd != cwd {
        return;
    }
    // A `.boksrc` in a subfolder does not end the reach of the repository's `.gitignore`.
    let root = Repository::find(cwd)
        .map(|repository| repository.work_tree)
        .filter(|tree| repo::can_be_project(tree, draft.home.as_deref()))
        .unwrap_or_else(|| draft.project().to_owned());
    let above = cwd.ancestors().skip(1);
    for folder in above.take_while(|folder| folder.starts_with(&root)) {
        for name in names {
            let path = folder.join(&name.value);
            if !draft.is_from_host(&path)
                && let Some(content) = content_of(draft, &root, &path)
            {
                let mounts = &mut draft.plan.mounts;
                mounts.set(path, content, name.origin, "from a folder above");
            }
        }
    }
}

fn content_of(draft: &Draft, root: &Path, path: &Path) -> Option<Content> {
    // It only marks the top of the repository, and its config may hold a token.
    if path.ends_with(".git") {
        return path.exists().then_some(Content::Folder);
    }
    if !path.is_file() {
        return None;
    }
    // The project chose where a symlink leads.
    let (end, _) = real(path)?;
    let is_secret = draft.secrets.covers(&end)
        || draft.secrets.is_project_file(path)
        || draft.secrets.is_project_file(&end);
    let below = end.strip_prefix(root).ok()?;
    (!is_secret && !below.iter().any(|name| name == ".git")).then_some(Content::Host {
        path: end,
        kind: Kind::File,
        access: Access::Read,
    })
}
