//! Takes back, from the folders that are shown, what no grant of a folder includes.

mod placing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use placing::place;

use super::draft::{Shown, kind_of, real};
use super::scan::{self, Find, Scope};
use super::secret_rule::SecretRule;
use super::{Draft, Intent, git, workdir};
use crate::error::{Context, Error, Result};
use crate::own_files;
use crate::plan::{Access, Content, Kind, Mask};
use crate::repo::{self, Repository};
use crate::symlinks::{self, Route};

/// Where a masked symlink leads.
const DENIED: &str = "/boks/denied";

/// By host path. A folder comes before what is in it.
#[derive(Default)]
struct Wanted(BTreeMap<PathBuf, (Mask, &'static str)>);

pub fn apply(draft: &mut Draft) -> Result<()> {
    refuse_secret_workdir(draft)?;
    let mut wanted = Wanted::default();
    let folders: Vec<_> = draft
        .shown
        .iter()
        .filter(|shown| shown.kind == Kind::Folder)
        .collect();
    let is_shown = |path: &Path| folders.iter().any(|shown| path.starts_with(&shown.host));

    for folder in workdir::HOSTS_OWN
        .iter()
        .map(Path::new)
        .filter(|folder| is_shown(folder))
    {
        wanted.deny(folder, "the host's own");
    }
    if let Some(home) = draft.home.as_ref().filter(|home| is_shown(home)) {
        deny_dot_entries(&mut wanted, home)
            .context(|| format!("cannot list {}", home.display()))?;
    }
    for dotfile in draft
        .secrets
        .dotfiles
        .iter()
        .filter(|dotfile| dotfile.exists && is_shown(&dotfile.end))
    {
        wanted.deny(&dotfile.end, "a protected dotfile");
    }
    if draft
        .shown
        .iter()
        .any(|shown| shown.access == Access::Write)
    {
        guard_own_files(draft, &mut wanted)?;
        guard_enclosing_repositories(draft, &mut wanted);
    }
    let mut tops: Vec<&Path> = folders
        .iter()
        .map(|shown| &*shown.host)
        .chain([draft.inputs.cwd])
        .collect();
    tops.sort_unstable();
    tops.dedup();
    let (mut secrets, mut repositories) = (SecretRule::new(draft), Vec::new());
    for top in tops {
        for (path, find) in finds_in(draft, top, &wanted)? {
            wanted.add_find(draft, &mut secrets, &path, find)?;
            if let Find::DotGit | Find::BareRepository = find {
                repositories.push(path);
            }
        }
    }
    for repository in repositories {
        git::keep_worktrees_alive(draft, &repository);
    }
    wanted.place(draft);
    Ok(())
}

/// A dotfile opens what it names, but no protected path or socket below that, nor boks's own files.
pub fn apply_to_dotfiles(draft: &mut Draft, dotfiles: Vec<Shown>) -> Result<()> {
    let others = std::mem::replace(&mut draft.shown, dotfiles);
    let mut wanted = Wanted::default();
    let protected = draft.secrets.dotfiles.iter().map(|dotfile| &dotfile.end);
    for path in protected.filter(|path| draft.showing(path).is_some()) {
        wanted.deny(path, "a protected dotfile");
    }
    if draft.shown.iter().any(may_be_frozen) {
        guard_own_files(draft, &mut wanted)?;
    }
    let may_hold_socket =
        |shown: &&Shown| shown.kind == Kind::Folder && !draft.inputs.guards.named_sockets;
    for shown in draft.shown.iter().filter(may_hold_socket) {
        let finds = finds_in(draft, &shown.host, &wanted)?;
        for (path, _) in finds.iter().filter(|(_, find)| *find == Find::Socket) {
            wanted.deny(path, "a host socket");
        }
    }
    wanted.place(draft);
    draft.shown = others;
    Ok(())
}

fn refuse_secret_workdir(draft: &Draft) -> Result<()> {
    let workdir = &draft.shown[0];
    let is_opened = draft.shown.iter().any(|shown| {
        shown.is_named && workdir.host.starts_with(&shown.host) && draft.secrets.covers(&shown.host)
    });
    if is_opened || !draft.secrets.covers(&workdir.host) {
        return Ok(());
    }
    Err(Error::new(format!(
        "cannot run in {}: permission denied, as it is a protected dotfile",
        workdir.host.display()
    ))
    .hint("to show it to this tool all the same, add --mount ."))
}

/// No list can name every token that programs leave in a home directory.
fn deny_dot_entries(wanted: &mut Wanted, home: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(home)? {
        let path = entry?.path();
        if path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        {
            wanted.deny(&path, "a dot entry of home");
            if let Some((target, _)) = real(&path).filter(|(target, _)| !home.starts_with(target)) {
                wanted.deny(&target, "a dot entry of home");
            }
        }
    }
    Ok(())
}

/// A tool that could change these could grant itself anything on its next run.
fn guard_own_files(draft: &Draft, wanted: &mut Wanted) -> Result<()> {
    let dirs = draft.inputs.dirs;
    let config_folder = dirs.config.parent().filter(|_| !dirs.config_is_named);
    let folders = [
        config_folder,
        Some(&dirs.store),
        Some(&dirs.data),
        Some(draft.inputs.shim_dir),
    ];
    let is_exposed = |path: &Path| {
        draft
            .showing(path)
            .is_some_and(|shown| shown.access == Access::Write)
    };
    for folder in folders.into_iter().flatten() {
        let route = symlinks::follow(folder)?;
        // Only what exists can be masked.
        if !route.exists && is_exposed(&route.end) && draft.inputs.intent == Intent::Run {
            let made = own_files::create_folder(&route.end);
            made.context(|| format!("cannot create {}", route.end.display()))?;
            if let Some(dot_entry) = draft
                .home
                .as_ref()
                .and_then(|home| dot_entry_of(home, &route.end))
                .filter(|entry| entry.parent().is_some_and(is_exposed))
            {
                wanted.deny(&dot_entry, "a dot entry of home");
            }
        }
        let worktrees = route.end.join(crate::dirs::WORKTREES);
        if folder == dirs.data
            && draft.inputs.cwd.starts_with(&worktrees)
            && !is_exposed(&route.end)
        {
            for entry in fs::read_dir(&route.end)?
                .flatten()
                .filter(|entry| entry.path() != worktrees)
            {
                wanted.freeze(&symlinks::follow(&entry.path())?, "boks's own files");
            }
        } else {
            wanted.freeze(&route, "boks's own files");
        }
    }
    for file in [dirs.config.clone(), crate::dirs::own_binary()?] {
        wanted.freeze(&symlinks::follow(&file)?, "boks's own files");
    }
    Ok(())
}

fn dot_entry_of(home: &Path, path: &Path) -> Option<PathBuf> {
    let first = path.strip_prefix(home).ok()?.iter().next()?;
    first
        .as_encoded_bytes()
        .starts_with(b".")
        .then(|| home.join(first))
}

/// The scan sees the repositories that begin in a shown folder. These begin above one.
fn guard_enclosing_repositories(draft: &Draft, wanted: &mut Wanted) {
    if draft.powers.git.is_some() {
        return;
    }
    let writable = draft
        .shown
        .iter()
        .filter(|shown| shown.access == Access::Write);
    let mut parents: Vec<_> = writable.filter_map(|shown| shown.host.parent()).collect();
    parents.dedup();
    for repository in parents.into_iter().filter_map(Repository::find) {
        wanted.freeze_repository(&repository.work_tree.join(".git"));
    }
}

fn finds_in(draft: &Draft, top: &Path, wanted: &Wanted) -> Result<Vec<(PathBuf, Find)>> {
    let denied = wanted
        .0
        .iter()
        .filter(|(_, (mask, _))| *mask == Mask::Denied(Kind::Folder));
    let closed: Vec<_> = denied
        .map(|(path, _)| path.clone())
        .chain(["/sys".into()])
        .filter(|path| path != top)
        .collect();
    let scope = Scope {
        top,
        depth: draft.secrets.scan_depth,
        secrets: &draft.secrets.project_files,
        closed: &closed,
    };
    let place = if top == draft.inputs.cwd {
        Path::new(".")
    } else {
        top
    };
    let finds = scan::scan(&scope, place, &draft.inputs.dirs.store)
        .context(|| format!("cannot look for secret files in {}", top.display()))?;
    if finds
        .iter()
        .any(|(path, find)| path == top && *find == Find::Unlistable)
    {
        return Err(Error::new(format!(
            "cannot look for secret files in {}: it cannot be listed",
            top.display()
        ))
        .hint("use a folder that you may read"));
    }
    Ok(finds)
}

impl Wanted {
    fn deny(&mut self, path: &Path, purpose: &'static str) {
        let mask = match path.symlink_metadata() {
            Ok(metadata) if metadata.is_symlink() => Mask::Redirected(DENIED.into()),
            Ok(metadata) => Mask::Denied(kind_of(&metadata)),
            Err(_) => return,
        };
        self.0.insert(path.into(), (mask, purpose));
    }

    /// Keeps what is at the route's end from being changed, and the route from being diverted.
    fn freeze(&mut self, route: &Route, purpose: &'static str) {
        for path in route
            .links
            .iter()
            .map(|(place, _)| place)
            .chain([&route.end])
        {
            self.0
                .entry(path.clone())
                .or_insert((Mask::ReadOnly, purpose));
        }
    }

    /// Hooks and config are programs that the host's git will run.
    fn freeze_repository(&mut self, dot_git: &Path) {
        let repository = dot_git.parent().and_then(Repository::at);
        let elsewhere = repository
            .iter()
            .flat_map(|repository| repository.executable_config());
        let paths = [dot_git.to_owned()]
            .into_iter()
            .chain(repo::pointer_target(dot_git))
            .chain(elsewhere);
        for route in paths
            .filter_map(|path| symlinks::follow(&path).ok())
            .filter(|route| route.exists)
        {
            self.freeze(&route, "git's own files");
        }
    }

    fn add_find(
        &mut self,
        draft: &Draft,
        rule: &mut SecretRule,
        path: &Path,
        find: Find,
    ) -> Result<()> {
        const SECRET: &str = "a protected project file";

        let Some(shown) = draft.showing(path) else {
            return Ok(());
        };
        let is_writable = shown.access == Access::Write;
        match find {
            Find::Secret | Find::SecretLink if rule.is_gits_concern(path)? => {}
            Find::Secret => drop(self.0.insert(path.into(), (rule.mask.clone(), SECRET))),
            Find::SecretLink => {
                let target = real(path);
                if !matches!(target, Some((_, Kind::Folder))) {
                    self.0.insert(path.into(), (rule.mask.clone(), SECRET));
                }
                // Denied, because under its own name an empty file would be a wrong result.
                if let Some((target, Kind::File)) = target
                    && draft.showing(&target).is_some()
                    && !super::protected::is_sample(target.as_os_str())
                    && !rule.is_gits_concern(&target)?
                {
                    self.0
                        .entry(target)
                        .or_insert((Mask::Denied(Kind::File), SECRET));
                }
            }
            Find::Socket if !draft.inputs.guards.named_sockets => self.deny(path, "a host socket"),
            Find::Fifo if !is_writable && !guards_fifos(draft, shown) => {
                self.deny(path, "a host FIFO")
            }
            Find::DotGit if is_writable && draft.powers.git.is_none() => {
                self.freeze_repository(path)
            }
            Find::BareRepository if is_writable && draft.powers.git.is_none() => {
                for part in ["config", "hooks"] {
                    self.freeze(&symlinks::follow(&path.join(part))?, "git's own files");
                }
            }
            Find::Boksrc if is_writable && draft.powers.git.is_none() => {
                self.freeze(&symlinks::follow(path)?, "boks's own files")
            }
            Find::Unlistable => self.deny(path, "cannot be checked for secrets"),
            _ => {}
        }
        Ok(())
    }
}

fn may_be_frozen(shown: &Shown) -> bool {
    shown.access == Access::Write && !shown.is_named
}

/// Landlock's right to write reaches all that is mounted below a writable folder.
fn guards_fifos(draft: &Draft, shown: &Shown) -> bool {
    let is_writable = |content: &Content| {
        matches!(
            content,
            Content::Scratch { .. }
                | Content::Outbox { .. }
                | Content::Host {
                    access: Access::Write,
                    ..
                }
        )
    };
    let mut above = shown
        .target
        .ancestors()
        .filter_map(|folder| draft.plan.mounts.get(folder));
    draft.inputs.guards.fifos && !above.any(|mount| is_writable(&mount.content))
}
