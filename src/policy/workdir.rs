//! The work directory, or the project around it, and the folders above what is shown.

use std::path::{Path, PathBuf};

use super::Draft;
use super::draft::Shown;
use crate::error::{Error, Result};
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, WORKDIR};
use crate::symlinks::{self, under};

/// Where a project goes that cannot be at its host path.
const PROJECT: &str = "/boks/project";

pub fn show(draft: &mut Draft) -> Result<()> {
    let cwd = draft.inputs.cwd;
    if is_hosts_own(cwd) {
        return Err(Error::new(format!(
            "cannot run in {}: the host's /proc, /run and /dev are never shown",
            cwd.display()
        ))
        .hint("change to another folder"));
    }
    let (host, elsewhere, purpose) = match draft.powers.project {
        Some(_) if draft.project() != cwd => (draft.project().to_owned(), PROJECT, "the project"),
        _ => (cwd.to_owned(), WORKDIR, "the work directory"),
    };
    let target = if would_hide_something(draft, &host) {
        elsewhere.into()
    } else {
        host.clone()
    };
    let shown = Shown {
        host,
        target,
        kind: Kind::Folder,
        access: access(draft),
        is_named: false,
    };
    draft.plan.cwd = shown
        .inside(cwd)
        .expect("a project holds its work directory");
    draft.show(
        shown,
        draft
            .powers
            .rw
            .or(draft.powers.project)
            .unwrap_or(Origin::Default),
        purpose,
    );
    if draft.plan.cwd != Path::new(WORKDIR) {
        draft.plan.mounts.set(
            WORKDIR,
            Content::Link(draft.plan.cwd.clone()),
            Origin::Default,
            "the work directory",
        );
    }
    let pwd = shells_path(draft).unwrap_or_else(|| draft.plan.cwd.clone());
    draft.set_env("PWD", pwd, Origin::Default);
    Ok(())
}

/// What the tool may do in the work directory.
pub fn access(draft: &Draft) -> Access {
    if draft.powers.rw.is_some() {
        Access::Write
    } else {
        Access::Read
    }
}

/// The folders through which the host's processes, devices and services are reached.
pub const HOSTS_OWN: [&str; 3] = ["/dev", "/proc", "/run"];

/// Below `/run` and `/dev/shm` are also ordinary folders, such as those of removable disks.
pub fn is_hosts_own(folder: &Path) -> bool {
    let is_ordinary = |parent: &str| {
        folder
            .strip_prefix(parent)
            .is_ok_and(|rest| rest.file_name().is_some())
    };
    let is_session =
        folder.parent() == Some(Path::new("/run/user")) || folder == Path::new("/run/user");
    HOSTS_OWN.iter().any(|own| folder.starts_with(own))
        && (is_session || !(is_ordinary("/run") || is_ordinary("/dev/shm")))
}

/// Whether the sandbox needs what it has at `path`.
pub fn would_hide_something(draft: &Draft, path: &Path) -> bool {
    let is_reserved = path.starts_with("/boks") || path.starts_with("/sys");
    // With one of these gone, TMPDIR names the other.
    let is_spare = ["/tmp", "/var/tmp"]
        .iter()
        .any(|folder| path == Path::new(folder));
    let is_taken =
        || draft.plan.mounts.within(path).next().is_some() || draft.image_has_files_at(path);
    is_reserved || (!is_spare && is_taken())
}

/// The caller's `$PWD`, if it comes here by symlinks, so that `"$PWD/file"` works as an argument.
fn shells_path(draft: &mut Draft) -> Option<PathBuf> {
    let pwd = PathBuf::from(std::env::var_os("PWD")?);
    if !pwd.is_absolute() || pwd == draft.inputs.cwd {
        return None;
    }
    let route = symlinks::follow(&pwd)
        .ok()
        .filter(|route| route.end == draft.plan.cwd)?;
    draft.repeat_links(&route, Origin::Host);
    let is_repeated =
        |place: &Path| draft.plan.mounts.get(place).is_some() || draft.is_from_host(place);
    route
        .links
        .iter()
        .all(|(place, _)| is_repeated(place))
        .then_some(pwd)
}

/// A folder that holds only a part of what the host has there must not pass for the whole.
pub fn close_folders_above(draft: &mut Draft) {
    let workdir = draft.shown[0].target.clone();
    let outside_boks = draft
        .shown
        .iter()
        .filter(|shown| !shown.target.starts_with("/boks"));
    let mut above: Vec<_> = outside_boks
        .flat_map(|shown| shown.target.ancestors().skip(1))
        .map(Path::to_owned)
        .collect();
    above.sort_unstable();
    above.dedup();
    for folder in above {
        let leads_to_workdir = workdir.starts_with(&folder);
        let content = match draft.plan.mounts.get(&folder).map(|mount| &mount.content) {
            Some(Content::Scratch { .. }) => Content::Scratch { listable: false },
            Some(_) => continue,
            // From further down, a search meets a closed folder on its way.
            None if folder.parent().is_none() && workdir.parent() != Some(&folder) => continue,
            None if draft.is_from_host(&folder) || is_masked(draft, &folder) => continue,
            None if !leads_to_workdir && draft.image_has_files_at(&folder) => continue,
            None => Content::Unlisted,
        };
        draft.plan.mounts.set(
            under("/".as_ref(), &folder),
            content,
            Origin::Default,
            "only partly shown",
        );
    }
    let is_plain = |folder: &&str| {
        draft
            .plan
            .mounts
            .get(folder.as_ref())
            .is_some_and(|mount| mount.content == Content::Scratch { listable: true })
    };
    if let Some(folder) = ["/tmp", "/var/tmp", "/run"]
        .into_iter()
        .find(is_plain)
        .filter(|&folder| folder != "/tmp")
    {
        draft.set_env("TMPDIR", folder, Origin::Default);
    }
}

fn is_masked(draft: &Draft, folder: &Path) -> bool {
    draft
        .plan
        .mounts
        .covering(folder)
        .is_some_and(|(_, mount)| matches!(mount.content, Content::Mask(_)))
}
