//! `dotfiles`: files and folders of the user's home, under the tool's.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{in_home, is_glob, matching, ssh_config};
use crate::error::{Context, Error, Result};
use crate::grants::{Dotfile, DotfileKind};
use crate::origin::{Origin, Sourced};
use crate::own_files;
use crate::plan::{Access, Content, Kind};
use crate::policy::draft::{Shown, kind_of};
use crate::policy::{Draft, Intent, masks, workdir};
use crate::symlinks::{self, Route};

const PURPOSE: &str = "a dotfile";

/// One path that an entry names, and where it leads on the host.
struct Located {
    /// Relative to the home directory.
    name: PathBuf,
    route: Route,
    /// What to create if it is missing.
    kind: Kind,
    access: Access,
    origin: Origin,
}

pub fn show(draft: &mut Draft) -> Result<()> {
    let entries = &draft.inputs.grants.dotfiles;
    if entries.is_empty() {
        return Ok(());
    }
    let Some(home) = draft.home.clone() else {
        refuse_saves(draft, entries);
        return Ok(());
    };
    let mut by_name = BTreeMap::new();
    for entry in entries {
        let found = locate(&home, entry).context(|| cannot_show(&entry.value.path))?;
        by_name.extend(found.into_iter().map(|one| (one.name.clone(), one)));
    }
    let all: Vec<_> = by_name.into_values().collect();
    for dotfile in &all {
        vet(draft, &home, dotfile, &all).context(|| cannot_show(&dotfile.name))?;
    }
    let mut shown = Vec::new();
    for dotfile in &all {
        shown.extend(mount(draft, dotfile).context(|| cannot_show(&dotfile.name))?);
    }
    masks::apply_to_dotfiles(draft, shown)?;
    let is_copied = |dotfile: &&Located| {
        dotfile.name == Path::new(ssh_config::FILE) && dotfile.access == Access::Read
    };
    match all.iter().find(is_copied) {
        Some(dotfile) => ssh_config::copy(draft, &home, dotfile.origin),
        None => Ok(()),
    }
}

fn cannot_show(name: &Path) -> String {
    format!("cannot show the dotfile ~/{}", name.display())
}

/// With no home directory nothing can be saved, and the tool has to notice.
fn refuse_saves(draft: &mut Draft, entries: &[Sourced<Dotfile>]) {
    for entry in entries.iter().filter(|entry| !entry.value.readonly) {
        let content = match entry.value.kind {
            DotfileKind::Dir => Content::Unlisted,
            DotfileKind::File => Content::File(Vec::new()),
        };
        let (target, mounts) = (in_home(&entry.value.path), &mut draft.plan.mounts);
        mounts.set(target, content, entry.origin, "you have no home directory");
    }
}

fn locate(home: &Path, entry: &Sourced<Dotfile>) -> Result<Vec<Located>> {
    let Dotfile {
        path,
        kind,
        readonly,
    } = &entry.value;
    let folder = path.parent().unwrap_or(path);
    let last = path.file_name().unwrap_or_default().to_string_lossy();
    if is_glob(&folder.to_string_lossy()) || (is_glob(&last) && !readonly) {
        return Err(
            Error::new("only the last part of a read-only one may hold a wildcard")
                .hint("name it in full, or add `readonly = true`"),
        );
    }
    let one = |name: PathBuf| {
        Ok(Located {
            route: symlinks::follow_from(home, &name)?,
            name,
            kind: match kind {
                DotfileKind::Dir => Kind::Folder,
                DotfileKind::File => Kind::File,
            },
            access: if *readonly {
                Access::Read
            } else {
                Access::Write
            },
            origin: entry.origin,
        })
    };
    let names = matching(&home.join(folder), &last).into_iter();
    names.map(|name| one(folder.join(name))).collect()
}

/// A symlink may have been made by a tool, so it must not open more than a dotfile is meant to.
fn vet(draft: &Draft, home: &Path, dotfile: &Located, all: &[Located]) -> Result<()> {
    let Route { end, links, .. } = &dotfile.route;
    if links.is_empty() || is_null(end) {
        return Ok(());
    }
    let refuse = |cause: &str, fix: &str| {
        Err(Error::new(format!("it leads to {}, {cause}", end.display())).hint(fix))
    };
    if home.starts_with(end) || workdir::is_hosts_own(end) {
        return refuse("which is no dotfile", "check the symlink");
    }
    let is_named = |protected: &Route| {
        let mut holding = all.iter().map(|other| &other.route);
        holding.any(|route| end.starts_with(&route.end) && is_by_name(route, protected))
    };
    let mut protected = draft.secrets.dotfiles.iter();
    if protected.any(|protected| end.starts_with(&protected.end) && !is_named(protected)) {
        let fix = "if that is meant, name that path in `dotfiles` too";
        return refuse("which is protected", fix);
    }
    let leaves = |folder: &Path| {
        !end.starts_with(folder) && links.iter().any(|(place, _)| place.starts_with(folder))
    };
    let mut writable = all.iter().filter(|other| other.access == Access::Write);
    if writable.any(|other| leaves(&other.route.end)) {
        let cause = "by a symlink that the tool could have made";
        return refuse(cause, "make the dotfile that holds the symlink read-only");
    }
    Ok(())
}

/// Whether `route` gets into a protected path the way that path's own name does.
fn is_by_name(route: &Route, protected: &Route) -> bool {
    let is_its_own = |link: &(PathBuf, PathBuf)| {
        protected.links.contains(link) || link.0.starts_with(&protected.end)
    };
    route.end.starts_with(&protected.end) && route.links.iter().all(is_its_own)
}

/// People link a history file there to keep none.
fn is_null(path: &Path) -> bool {
    path == Path::new("/dev/null")
}

/// Gives the host path that is shown, if there is one by now.
fn mount(draft: &mut Draft, dotfile: &Located) -> Result<Option<Shown>> {
    let Located {
        route,
        access,
        origin,
        ..
    } = dotfile;
    let (target, mounts) = (in_home(&dotfile.name), &mut draft.plan.mounts);
    if is_null(&route.end) {
        mounts.set(target, Content::Link(route.end.clone()), *origin, PURPOSE);
        return Ok(None);
    }
    if !route.exists && *access == Access::Read {
        return Ok(None);
    }
    let is_there = route.exists || draft.inputs.intent == Intent::Run;
    let mut kind = dotfile.kind;
    if is_there {
        if !route.exists {
            create(&route.end, kind)
                .context(|| format!("cannot create {}", route.end.display()))?;
        }
        let metadata = route.end.symlink_metadata()?;
        if !metadata.is_dir() && !metadata.is_file() {
            return Err(Error::new("it is neither a file nor a folder")
                .hint("to grant a socket, name it with --mount"));
        }
        kind = kind_of(&metadata);
    }
    let (path, access) = (route.end.clone(), *access);
    mounts.set(
        &target,
        Content::Host { path, kind, access },
        *origin,
        PURPOSE,
    );
    Ok(is_there.then(|| Shown {
        host: route.end.clone(),
        target,
        kind,
        access,
        is_named: false,
    }))
}

/// Private, since what a tool saves there is often a login.
fn create(path: &Path, kind: Kind) -> io::Result<()> {
    if kind == Kind::Folder {
        return own_files::create_folder(path);
    }
    path.parent().map_or(Ok(()), own_files::create_folder)?;
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o600);
    options.custom_flags(libc::O_NOFOLLOW).open(path).map(drop)
}
