//! Showing a member's files at the paths where its programs look for them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::bundle::Bundle;
use super::{Supply, TOOLS};
use crate::backend::Backend;
use crate::build::tree;
use crate::error::Result;
use crate::origin::Origin;
use crate::plan::Content;
use crate::policy::Base;
use crate::symlinks::{self, under};

/// Makes `path` of the main root lead to `real` in the bundle, for as much as the root lacks.
pub fn on_root(root: &Path, path: &Path, bundle: &Bundle, real: &Path) -> Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(());
    };
    let Ok(parent) = symlinks::follow_in(root, parent) else {
        return Ok(());
    };
    // An earlier link leads here, and another bundle is not to be added to.
    if parent.end.starts_with(TOOLS) {
        return Ok(());
    }
    let Some(folder) = tree::create_folders(root, &parent.end)? else {
        return Ok(());
    };
    if folder.join(name).symlink_metadata().is_err() {
        return Ok(symlink(under(&bundle.prefix, real), folder.join(name))?);
    }
    let ours = under(&bundle.folder, real);
    if ours.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
        for entry in fs::read_dir(ours)? {
            let name = entry?.file_name();
            on_root(root, &path.join(&name), bundle, &real.join(name))?;
        }
    }
    Ok(())
}

/// The host's folders cannot be changed, so each start adds the declared paths that they lack.
pub fn on_host(base: &mut Base, supply: &Supply, backend: &Backend, origin: Origin) {
    let (from, prefix) = (supply.from.view(), supply.prefix());
    let patterns = supply.members.iter().flat_map(|member| &member.paths);
    for path in patterns.flat_map(|pattern| from.matching(pattern)) {
        let (Some(place), Some(real)) = (vacancy(&path), from.resolve(&path)) else {
            continue;
        };
        let target = under(&prefix, &real);
        // An engine cannot add a name to a read-only folder. Outside /usr are the user's own files.
        let may_link = backend.engine().is_none() && place.starts_with("/usr");
        if path
            .parent()
            .is_some_and(|folder| folder.ends_with("bin") || folder.ends_with("sbin"))
        {
            // A link in /usr/bin would cost a mount for each of the host's programs.
            let folder = target.parent().unwrap_or(&target).to_owned();
            if !base.path_last.contains(&folder) {
                base.path_last.push(folder);
            }
        } else if may_link && base.mounts.get(&place).is_none() {
            base.mounts.set(
                place,
                Content::Link(target),
                origin,
                "a composed tool's files",
            );
        }
    }
}

/// Where `path` leads on the host, if nothing is there.
fn vacancy(path: &Path) -> Option<PathBuf> {
    let route = symlinks::follow(path).ok()?;
    (!route.exists).then_some(route.end)
}
