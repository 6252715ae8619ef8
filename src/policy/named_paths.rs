//! `--mount`, and the `paths` capability.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use super::draft::{Shown, kind_of};
use super::{Draft, arguments, system, workdir};
use crate::error::{Context, Error, Result};
use crate::grants::ExtraMount;
use crate::origin::Origin;
use crate::plan::{Access, Content};
use crate::symlinks::{self, Route};

pub fn show(draft: &mut Draft) -> Result<()> {
    for mount in &draft.inputs.grants.mounts {
        show_mount(draft, &mount.value, None, mount.origin)
            .context(|| format!("cannot mount {}", mount.value.path.display()))?;
    }
    let Some(origin) = draft.powers.paths else {
        return Ok(());
    };
    let leaves = |path: &&Path| {
        path.is_absolute() || path.components().any(|part| part == Component::ParentDir)
    };
    // In order, so that a folder comes before what is in it.
    let named: BTreeSet<_> = arguments::paths_in(draft.inputs.command)
        .filter(leaves)
        .map(|path| draft.inputs.cwd.join(path))
        .collect();
    let mut granted = Granted::new(draft);
    for route in named.iter().filter_map(|path| symlinks::follow(path).ok()) {
        if project_link(draft, &route).is_none() && granted.add(draft, &route, origin) {
            draft.repeat_links(&route, origin);
        }
    }
    Ok(())
}

/// `elsewhere` is where to, if not at its host path.
pub fn show_mount(
    draft: &mut Draft,
    mount: &ExtraMount,
    elsewhere: Option<PathBuf>,
    origin: Origin,
) -> Result<()> {
    let route = symlinks::follow(&draft.inputs.cwd.join(&mount.path))?;
    let (host, metadata) = (route.end.clone(), route.end.symlink_metadata()?);
    if let Some(link) = project_link(draft, &route).filter(|_| !host.starts_with(draft.project())) {
        return Err(Error::new(format!(
            "{} is a symlink that the project controls",
            link.display()
        ))
        .hint(format!(
            "if you mean where it leads now: --mount {}",
            host.display()
        )));
    }
    let is_reserved =
        host.parent().is_none() || host.starts_with("/boks") || host.starts_with("/proc");
    if is_reserved || (metadata.is_dir() && workdir::is_hosts_own(&host)) {
        return Err(Error::new("the sandbox has its own")
            .hint("name the folder, file or socket in it that the tool needs"));
    }
    let file_type = metadata.file_type();
    let access = match () {
        () if file_type.is_socket() => Access::Connect,
        () if is_device(&metadata) && mount.writable => Access::Device,
        () if is_device(&metadata) => {
            return Err(
                Error::new("a device cannot be made read-only").hint(format!(
                    "to grant it whole: --mount {}:rw",
                    mount.path.display()
                )),
            );
        }
        () if mount.writable => Access::Write,
        () if host == draft.inputs.cwd => workdir::access(draft),
        () => Access::Read,
    };
    draft.plan.filter.sockets |= access == Access::Connect;
    let target = draft
        .showing(&host)
        .and_then(|shown| shown.inside(&host))
        .filter(|_| mount.path.is_relative());
    let is_moved = elsewhere.is_some();
    let target = elsewhere.or(target).unwrap_or_else(|| host.clone());
    draft.show(
        Shown {
            host,
            target,
            kind: kind_of(&metadata),
            access,
            is_named: true,
        },
        origin,
        "--mount",
    );
    if !is_moved {
        draft.repeat_links(&route, origin);
    }
    Ok(())
}

fn is_device(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() || metadata.file_type().is_block_device()
}

/// A symlink on the way that a repository could have brought, or a tool could have made.
fn project_link<'a>(draft: &Draft, route: &'a Route) -> Option<&'a Path> {
    let is_project = crate::repo::can_be_project(draft.project(), draft.home.as_deref())
        || draft.powers.rw.is_some();
    let mut places = route.links.iter().map(|(place, _)| place.as_path());
    places.find(|place| is_project && place.starts_with(draft.project()))
}

/// The host paths that the tool can reach already, for looking up among thousands of arguments.
struct Granted(BTreeSet<PathBuf>);

impl Granted {
    fn new(draft: &Draft) -> Self {
        let in_place = draft
            .shown
            .iter()
            .filter(|shown| shown.host == shown.target);
        Self(in_place.map(|shown| shown.host.clone()).collect())
    }

    /// Whether the tool can now reach the route's end.
    fn add(&mut self, draft: &mut Draft, route: &Route, origin: Origin) -> bool {
        let path = &route.end;
        if path.ancestors().any(|folder| self.0.contains(folder)) {
            return true;
        }
        let Ok(metadata) = path.symlink_metadata() else {
            return draft.powers.rw.is_some() && expect_output(draft, path, origin);
        };
        let is_special = metadata.file_type().is_socket() || is_device(&metadata);
        let is_secret = draft.secrets.covers(path)
            || (!metadata.is_dir() && draft.secrets.is_project_file(path));
        if is_special || is_secret || is_system(draft, path) {
            return false;
        }
        let (host, target) = (path.clone(), path.clone());
        let shown = Shown {
            host,
            target,
            kind: kind_of(&metadata),
            access: workdir::access(draft),
            is_named: false,
        };
        draft.show(shown, origin, "named by an argument");
        self.0.insert(path.clone())
    }
}

/// Whether the sandbox's own `path` is meant, or at least needed.
fn is_system(draft: &Draft, path: &Path) -> bool {
    if ["/tmp", "/var/tmp"]
        .iter()
        .any(|folder| path.starts_with(folder))
        || path.starts_with("/run/media")
    {
        return false;
    }
    let is_own = |(target, mount): (&Path, &crate::plan::Mount)| {
        matches!(mount.origin, Origin::Default | Origin::Host)
            && !draft.shown[0].target.starts_with(target)
            && !matches!(mount.content, Content::Link(_))
    };
    let is_reserved = ["/boks", "/dev", "/proc", "/sys"]
        .iter()
        .chain(&system::SCRATCH)
        .any(|folder| path.starts_with(folder));
    is_reserved
        || path.parent().is_none()
        || draft.is_from_host(path)
        || draft.plan.mounts.within(path).any(is_own)
        || draft.image_has_files_at(path)
}

/// Lets the tool create `path`, without showing it the folder that will hold it.
fn expect_output(draft: &mut Draft, path: &Path, origin: Origin) -> bool {
    let Some(first_new) = path
        .ancestors()
        .find(|path| path.parent().is_some_and(Path::exists))
    else {
        return false;
    };
    let (Some(folder), Some(name)) = (first_new.parent(), first_new.file_name()) else {
        return false;
    };
    let is_writable =
        folder.is_dir() && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok();
    if !is_writable || is_system(draft, folder) || draft.secrets.is_off_limits(first_new) {
        return false;
    }
    let mut names = match draft.plan.mounts.get(folder).map(|mount| &mount.content) {
        Some(Content::Outbox { names, .. }) => names.clone(),
        _ => Vec::new(),
    };
    if names.last().is_none_or(|last| last != name) {
        names.push(name.into());
    }
    draft.plan.mounts.set(
        folder,
        Content::Outbox {
            folder: folder.into(),
            names,
        },
        origin,
        "for output that an argument names",
    );
    true
}
