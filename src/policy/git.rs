//! The `git` capability: the git directories beyond the project, and git's own variables.

use std::env;
use std::path::{Path, PathBuf};

use super::{Draft, workdir};
use crate::error::{Error, Result};
use crate::origin::Origin;
use crate::plan::Content;
use crate::repo::Repository;
use crate::symlinks;

/// What git sets for its hooks and subcommands, and what scripts set for git. Those that name a
/// program or carry config (`GIT_SSH_COMMAND`, `GIT_CONFIG_*`) may hold secrets, and stay out.
const SETTINGS: [&str; 17] = [
    "GIT_AUTHOR_DATE",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_DATE",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OPTIONAL_LOCKS",
    "GIT_PREFIX",
    "GIT_REFLOG_ACTION",
    "GIT_TERMINAL_PROMPT",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
const PLACES: [&str; 6] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_WORK_TREE",
];

/// Gives the repository's git directory, if that is now shown.
pub fn show(draft: &mut Draft) -> Result<Option<PathBuf>> {
    let Some(origin) = draft.powers.git else {
        return Ok(None);
    };
    // Half a work tree would look as if the rest had been deleted.
    let repository = Repository::find(draft.inputs.cwd).filter(|repository| {
        crate::repo::can_be_project(&repository.work_tree, draft.home.as_deref())
    });
    if let Some(repository) = &repository {
        for (folder, purpose) in [
            (&repository.work_tree, "the work tree"),
            (&repository.common_dir, "the git directory"),
        ] {
            draft.show_too(folder, workdir::access(draft), origin, purpose);
        }
    }
    for name in SETTINGS {
        draft.pass_env(name);
    }
    for name in PLACES {
        pass_place(draft, name)?;
    }
    Ok(repository.map(|repository| repository.common_dir))
}

/// `git worktree prune` and `gc` delete what they know of a worktree whose `.git` they cannot see.
pub fn keep_worktrees_alive(draft: &mut Draft, common_dir: &Path) {
    /// No pointer, or git would take the stand-in for a worktree whose files were all deleted.
    const STAND_IN: &[u8] = b"This worktree is outside the sandbox.\n";

    let Some(origin) = draft.powers.git else {
        return;
    };
    for dot_git in crate::repo::linked_worktrees(common_dir) {
        let Some(route) = symlinks::follow(&dot_git).ok().filter(|route| route.exists) else {
            continue;
        };
        if draft
            .showing(&route.end)
            .is_some_and(|shown| shown.host == shown.target)
        {
            continue;
        }
        if let Some(work_tree) = route
            .end
            .parent()
            .filter(|tree| draft.plan.mounts.get(tree).is_none())
        {
            draft
                .plan
                .mounts
                .set(work_tree, Content::Unlisted, origin, "another worktree");
        }
        draft.plan.mounts.set(
            &route.end,
            Content::File(STAND_IN.into()),
            origin,
            "another worktree",
        );
        draft.repeat_links(&route, origin);
    }
}

/// git takes an index that it cannot see for an empty one.
fn pass_place(draft: &mut Draft, name: &str) -> Result<()> {
    let Some(value) = env::var_os(name).map(PathBuf::from) else {
        return Ok(());
    };
    let route = symlinks::follow(&draft.inputs.cwd.join(&value))?;
    let inside = draft
        .showing(&route.end)
        .and_then(|shown| shown.inside(&route.end));
    let named = |path: &Path| {
        draft
            .inputs
            .grants
            .mounts
            .iter()
            .any(|mount| path.starts_with(draft.inputs.cwd.join(&mount.value.path)))
    };
    match inside {
        Some(inside) if value.is_absolute() => draft.set_env(name, inside, Origin::Host),
        None if !named(&route.end) => {
            let folder = route
                .end
                .parent()
                .filter(|_| !route.end.is_dir())
                .unwrap_or(&route.end);
            return Err(Error::new(format!(
                "cannot pass {name} to git: {} is outside the project",
                value.display()
            ))
            .hint(format!("to grant it: --mount {}:rw", folder.display())));
        }
        _ => draft.set_env(name, value, Origin::Host),
    }
    Ok(())
}
