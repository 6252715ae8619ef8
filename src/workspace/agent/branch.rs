//! A worktree's branch in the main repository.

use std::path::Path;

use super::Record;
use super::git::Git;
use crate::error::{Error, Result};
use crate::ui;

pub fn check_name(name: &str) -> Result<()> {
    let is_valid = !name.starts_with('-')
        && !["HEAD", "@"].contains(&name)
        && Git::trusting("/".as_ref())
            .agrees(["check-ref-format", &format!("refs/heads/{name}")])?;
    is_valid
        .then_some(())
        .ok_or_else(|| Error::new("git does not allow that as the name of a branch"))
}

/// Makes the branch unless it exists. Gives its commit, and the reference that is its base.
pub fn make(git: &Git, name: &str, base: Option<&str>) -> Result<(String, Option<String>)> {
    let branch = format!("refs/heads/{name}");
    if git.is_checked_out(&branch)? {
        return Err(Error::new("its branch is checked out in another worktree")
            .hint("switch that to another branch, or choose another name"));
    }
    if let Some(url) = git.setting("remote.origin.url")
        && let Err(error) = fetch(git, &url)
    {
        ui::notice(format_args!(
            "cannot fetch from origin, so its last known state has to do; {error}"
        ));
    }
    let candidates = match base {
        Some(base) => vec![
            format!("refs/remotes/origin/{base}"),
            format!("refs/heads/{base}"),
        ],
        None => {
            let origins = git
                .run(["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"])
                .ok();
            let usual = [
                "refs/remotes/origin/main",
                "refs/remotes/origin/master",
                "refs/heads/main",
                "refs/heads/master",
            ];
            origins.into_iter().chain(usual.map(String::from)).collect()
        }
    };
    let base_reference = candidates
        .into_iter()
        .find(|reference| git.commit(reference).is_some());
    if let Some(commit) = git.commit(&branch) {
        ui::notice(format_args!("using the branch {name} as it is"));
        return Ok((commit, base_reference));
    }
    let start = git
        .commit(&format!("refs/remotes/origin/{name}"))
        .or_else(|| git.commit(base_reference.as_ref()?));
    let start = start.ok_or_else(|| {
        Error::new(format!(
            "neither origin nor the repository has a branch {}",
            base.unwrap_or("main")
        ))
        .hint("name the branch to start from with --base")
    })?;
    git.run([
        "update-ref",
        "--create-reflog",
        "-m",
        "boks: create",
        &branch,
        &start,
        "",
    ])?;
    Ok((start, base_reference))
}

/// A repository's config can name programs for reaching its remote. So a wary git fetches into a
/// repository of its own, which has only the user's config, and takes the result from there.
fn fetch(git: &Git, url: &str) -> Result<()> {
    const REMOTES: &str = "refs/remotes/origin/*";

    if !git.is_wary() {
        return git.run(["fetch", "--quiet", "origin"]).map(drop);
    }
    let folder = tempfile::tempdir()?;
    let own = git.lend_objects(folder.path(), true)?;
    let is_path = !url.contains(':');
    let url = if is_path {
        git.folder
            .with_file_name("")
            .join(url)
            .display()
            .to_string()
    } else {
        url.into()
    };
    own.run([
        "-c",
        "protocol.ext.allow=never",
        "fetch",
        "--quiet",
        "--no-tags",
        "--",
        &url,
        &format!("+refs/heads/*:{REMOTES}"),
    ])?;
    git.fetch_from(folder.path(), &format!("+{REMOTES}:{REMOTES}"))
}

/// Holds what was last fetched from the clone, and so keeps the objects that it borrows.
pub fn marker(record: &Record) -> String {
    format!("refs/boks/{}", crate::build::hash(&record.name))
}

/// Moves the branch to the clone's `tip`, unless that would undo something that the agent did not do.
pub fn take_back(git: &Git, record: &Record, tip: &str, bundle: Option<&Path>) -> Result<()> {
    let (branch, marker) = (record.branch(), marker(record));
    let before = git.commit(&marker);
    if let Some(bundle) = bundle {
        git.fetch_from(bundle, &format!("+{branch}:{marker}"))?;
    } else {
        git.run(["update-ref", &marker, tip])?;
    }
    let tip = git
        .commit(&marker)
        .ok_or_else(|| Error::new("the clone's branch is no commit"))?;
    let current = git.commit(&branch);
    let is_agents_own = current == before && git.is_ancestor(&record.start, &tip);
    if current.as_ref().is_some_and(|current| {
        *current == tip || (!is_agents_own && git.is_ancestor(&tip, current))
    }) {
        return Ok(());
    }
    let loses_nothing = is_agents_own
        || current
            .as_ref()
            .is_none_or(|current| git.is_ancestor(current, &tip));
    let (target, old) = match loses_nothing && !git.is_checked_out(&branch)? {
        true => (branch, current),
        false => {
            let beside = format!("{branch}.agent-{tip:.8}");
            ui::alert(format_args!(
                "{} is checked out or has other commits, so the agent's are on the branch {}",
                record.name,
                &beside["refs/heads/".len()..]
            ));
            if git.commit(&beside).as_ref() == Some(&tip) {
                return Ok(());
            }
            (beside, None)
        }
    };
    git.run([
        "update-ref",
        "--create-reflog",
        "-m",
        "boks: from the agent",
        &target,
        &tip,
        &old.unwrap_or_default(),
    ])
    .map(drop)
}
