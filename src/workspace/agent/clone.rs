//! A sandboxed agent's own repository. Once it has its name, the host's git never reads it.

use std::fs;

use super::git::Git;
use super::{Record, branch, secrets};
use crate::error::{Context, Result};
use crate::store;

/// It has no files yet: checking out may run filters, so that is left to the sandbox.
pub fn make(git: &Git, record: &Record, secrets: Option<&secrets::Copy>) -> Result<()> {
    let draft = tempfile::TempDir::with_prefix_in(".boks-draft-", record.path.with_file_name(""))?;
    let own = git.lend_objects(draft.path(), false)?;
    fs::create_dir_all(own.folder.join("hooks"))?;
    fs::create_dir_all(own.folder.join("info"))?;
    let set = |reference: &str, commit: &str| {
        own.run([
            "-c",
            "core.hooksPath=/dev/null",
            "update-ref",
            reference,
            commit,
        ])
    };
    set(&record.branch(), &record.start)?;
    if let Some((base, commit)) = record
        .base
        .as_ref()
        .and_then(|base| Some((base, git.commit(base)?)))
        .filter(|(base, _)| **base != record.branch())
    {
        set(base, &commit)?;
    }
    own.run([
        "-c",
        "core.hooksPath=/dev/null",
        "symbolic-ref",
        "HEAD",
        &record.branch(),
    ])?;
    // A web address with an `@` holds a login.
    let is_plain = |value: &String| !(value.starts_with("http") && value.contains('@'));
    for key in ["user.name", "user.email", "remote.origin.url"] {
        if let Some(value) = git
            .setting(key)
            .filter(|value| !key.ends_with("url") || is_plain(value))
        {
            own.run(["config", "--", key, &value])?;
        }
    }
    own.run([
        "config",
        "remote.origin.fetch",
        "+refs/heads/*:refs/remotes/origin/*",
    ])?;
    // The sandbox has no key to sign with.
    own.run(["config", "commit.gpgSign", "false"])?;
    // A file of this name would send git to another config, so it exists and is read-only inside.
    fs::write(own.folder.join("commondir"), ".\n")?;
    if let Some(secrets) = secrets {
        secrets.put_in(draft.path())?;
        fs::write(
            own.folder.join("info/exclude"),
            format!("/{}\n", secrets.path.display()),
        )?;
    }
    git.run(["update-ref", &branch::marker(record), &record.start])?;
    fs::rename(draft.path(), &record.path)
        .context(|| format!("cannot create {}", record.path.display()))
}

pub fn remove(git: &Git, record: &Record) -> Result<()> {
    if record.path.exists() {
        store::remove_tree(&record.path)
            .context(|| format!("cannot delete {}", record.path.display()))?;
    }
    git.run(["update-ref", "-d", &branch::marker(record)])
        .map(drop)
}
