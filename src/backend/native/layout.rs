//! Works out the operations that give a plan's mounts.
//!
//! The root is read-only and may lack a mount point. The folder that should hold it is then *opened
//! up*: a folder of our own takes its place, and each of its entries is bound or linked there.

use std::ffi::{CString, OsStr};
use std::fs;
use std::path::{Path, PathBuf};

use super::launch::c_string;
use super::operation::{LISTABLE, Operation, Script, Source, new_root};
use crate::backend::outbox::Outbox;
use crate::error::{Context, Result};
use crate::plan::{Access, Content, Kind, Mask, Mount, Plan, Root};
use crate::symlinks::{self, under};

const UNLISTABLE: u32 = 0o111;

pub fn operations(plan: &Plan, outboxes: &[Outbox]) -> Result<Vec<Operation>> {
    let mut layout = Layout {
        script: Script::new(),
        image: plan.root.tree(),
        outboxes,
        covers: Vec::new(),
    };
    let mounts: Vec<_> = plan.mounts.iter().collect();
    let top = Path::new("/");
    match layout.writable_root(&plan.root)? {
        Some(source) => {
            layout.script.mount(source, top, Access::Write, false)?;
            let below: Vec<_> = mounts
                .into_iter()
                .filter(|(target, _)| *target != top)
                .collect();
            layout.inside_own(
                top,
                &below,
                &Own {
                    path: new_root().into(),
                    writable: true,
                },
                None,
            )?;
        }
        None => {
            let place = Place {
                own: None,
                tree: layout.image.map(Path::to_owned),
                shown: false,
            };
            layout.lay_out(top, &mounts, place)?;
        }
    }
    Ok(layout.script.finish())
}

struct Layout<'a> {
    script: Script,
    image: Option<&'a Path>,
    outboxes: &'a [Outbox<'a>],
    /// What is staged for each kind of mask, so that hundreds of them need it made once.
    covers: Vec<(Mask, CString)>,
}

type Planned<'a> = (&'a Path, &'a Mount);

/// A path of the sandbox, before anything is mounted on it.
struct Place {
    /// Set if the parent is a folder of our own. Nothing exists there yet.
    own: Option<Own>,
    /// What the image or a host mount has there.
    tree: Option<PathBuf>,
    /// Whether `tree` is already visible, as part of its parent.
    shown: bool,
}

#[derive(Clone)]
struct Own {
    path: PathBuf,
    writable: bool,
}

impl Layout<'_> {
    fn writable_root(&mut self, root: &Root) -> Result<Option<Source>> {
        Ok(match root {
            Root::Image(_) | Root::Empty => None,
            Root::Writable(folder) => Some(self.script.host(folder)?),
            // Under names of our own, since mount options cannot hold every path.
            Root::Overlay { image, changes } => {
                self.script.stage_host_folder(image, "image".into())?;
                self.script.stage_host_folder(changes, "changes".into())?;
                Some(Source::Overlay)
            }
        })
    }

    /// `mounts` are all those at or below `target`.
    fn lay_out(&mut self, target: &Path, mounts: &[Planned], place: Place) -> Result<()> {
        let (content, below) = match mounts.split_first() {
            Some(((first, mount), below)) if *first == target => (Some(&mount.content), below),
            _ => (None, mounts),
        };
        let Some(content) = content else {
            return self.folder(target, below, place, LISTABLE);
        };
        match content {
            Content::Unlisted => self.folder(target, below, place, UNLISTABLE),
            Content::Folder => self.folder(
                target,
                below,
                Place {
                    tree: None,
                    ..place
                },
                LISTABLE,
            ),
            Content::Host {
                path,
                kind: Kind::Folder,
                access: Access::Read,
            } => {
                let place = Place {
                    tree: Some(path.clone()),
                    shown: false,
                    ..place
                };
                self.folder(target, below, place, LISTABLE)
            }
            Content::Host { path, kind, access } => {
                self.mount_point(&place, *kind)?;
                self.pin_folders(target, path, below)?;
                self.script
                    .mount(self.script.host(path)?, target, *access, false)?;
                self.inside_tree(target, below, path)
            }
            Content::Scratch { listable } => {
                let path = self
                    .script
                    .stage_folder(if *listable { 0o1777 } else { 0o1333 })?;
                self.own_mount(
                    target,
                    below,
                    &place,
                    Own {
                        path,
                        writable: true,
                    },
                )
            }
            Content::Outbox { .. } => {
                let outbox = self.outboxes.iter().find(|outbox| outbox.target == target);
                let holding = &outbox.expect("each outbox of the plan is open").holding;
                let name = self.script.staged_name();
                let path = self.script.stage_host_folder(holding, name)?;
                self.own_mount(
                    target,
                    below,
                    &place,
                    Own {
                        path,
                        writable: true,
                    },
                )
            }
            Content::File(bytes) => self.leaf(target, content, place, |path| Operation::File {
                path,
                mode: 0o644,
                content: bytes.clone(),
            }),
            Content::Link(to) | Content::Mask(Mask::Redirected(to)) => {
                let to = c_string(to)?;
                self.leaf(target, content, place, |path| Operation::Link {
                    path,
                    target: to,
                })
            }
            Content::Proc { writable } => {
                self.file_system(Source::Proc { hides_init: true }, target, &place, *writable)
            }
            Content::Pts => self.file_system(Source::Pts, target, &place, true),
            Content::Cgroup => self.file_system(Source::Cgroup, target, &place, false),
            Content::Mask(mask @ (Mask::Empty | Mask::Denied(Kind::File))) => {
                let mode = if *mask == Mask::Empty { 0o444 } else { 0 };
                self.leaf(target, content, place, |path| Operation::File {
                    path,
                    mode,
                    content: Vec::new(),
                })
            }
            Content::Mask(Mask::Denied(Kind::Folder)) if below.is_empty() => {
                self.leaf(target, content, place, |path| Operation::Folder {
                    path,
                    mode: 0,
                })
            }
            Content::Mask(Mask::Denied(Kind::Folder)) => self.folder(
                target,
                below,
                Place {
                    tree: None,
                    ..place
                },
                UNLISTABLE,
            ),
            Content::Mask(Mask::ReadOnly) => {
                self.script
                    .mount(Source::Itself, target, Access::Read, true)?;
                self.inside_tree(target, below, &place.tree.unwrap_or_default())
            }
            Content::Mask(Mask::Pinned) => self.folder(target, below, place, LISTABLE),
        }
    }

    /// Shows `place.tree`, or an empty folder, with `below` in it.
    fn folder(&mut self, target: &Path, below: &[Planned], place: Place, mode: u32) -> Result<()> {
        if let Some(tree) = &place.tree
            && mode == LISTABLE
            && children(target, below).all(|(name, mounts)| fits(tree, target, name, mounts))
        {
            if !place.shown {
                self.mount_point(&place, Kind::Folder)?;
                self.script
                    .mount(self.script.host(tree)?, target, Access::Read, false)?;
            }
            return self.inside_tree(target, below, tree);
        }
        let own = match place.own.clone() {
            // In a writable parent the tool could make it listable again.
            Some(own) if mode == LISTABLE || !own.writable => {
                self.script.push(Operation::Folder {
                    path: c_string(&own.path)?,
                    mode,
                });
                own
            }
            _ => {
                let path = self.script.stage_folder(mode)?;
                self.mount_point(&place, Kind::Folder)?;
                self.script.mount(
                    Source::Staged(c_string(&path)?),
                    target,
                    Access::Read,
                    false,
                )?;
                Own {
                    path,
                    writable: false,
                }
            }
        };
        if let Some(tree) = &place.tree {
            self.open_up(target, below, tree, &own)
                .context(|| format!("cannot make room for a mount in {}", target.display()))?;
        }
        self.inside_own(target, below, &own, place.tree.as_deref())
    }

    /// Puts those entries of `tree` that no mount concerns into `own`.
    fn open_up(&mut self, target: &Path, below: &[Planned], tree: &Path, own: &Own) -> Result<()> {
        let taken: Vec<_> = children(target, below).map(|(name, _)| name).collect();
        for entry in fs::read_dir(tree)? {
            let entry = entry?;
            let name = entry.file_name();
            if taken.binary_search(&name.as_os_str()).is_ok() {
                continue;
            }
            let (path, file_type) = (own.path.join(&name), entry.file_type()?);
            if file_type.is_symlink() {
                let target = c_string(fs::read_link(entry.path())?)?;
                self.script.push(Operation::Link {
                    path: c_string(path)?,
                    target,
                });
            } else {
                self.script.make(
                    &path,
                    if file_type.is_dir() {
                        Kind::Folder
                    } else {
                        Kind::File
                    },
                )?;
                self.script.mount(
                    self.script.host(&entry.path())?,
                    &target.join(name),
                    Access::Read,
                    false,
                )?;
            }
        }
        Ok(())
    }

    fn inside_tree(&mut self, target: &Path, below: &[Planned], tree: &Path) -> Result<()> {
        children(target, below).try_for_each(|(name, mounts)| {
            let place = Place {
                own: None,
                tree: Some(tree.join(name)),
                shown: true,
            };
            self.lay_out(&target.join(name), mounts, place)
        })
    }

    fn inside_own(
        &mut self,
        target: &Path,
        below: &[Planned],
        own: &Own,
        tree: Option<&Path>,
    ) -> Result<()> {
        children(target, below).try_for_each(|(name, mounts)| {
            let place = Place {
                own: Some(Own {
                    path: own.path.join(name),
                    writable: own.writable,
                }),
                tree: tree.and_then(|tree| self.real_folder(tree.join(name))),
                shown: false,
            };
            self.lay_out(&target.join(name), mounts, place)
        })
    }

    /// `path` if it is a folder; if it is an image's symlink to one, that folder.
    fn real_folder(&self, path: PathBuf) -> Option<PathBuf> {
        if path.symlink_metadata().ok()?.is_dir() {
            return Some(path);
        }
        let image = self.image?;
        let route = symlinks::follow_in(image, path.strip_prefix(image).ok()?).ok()?;
        Some(under(image, &route.end)).filter(|real| route.exists && real.is_dir())
    }

    fn own_mount(
        &mut self,
        target: &Path,
        below: &[Planned],
        place: &Place,
        own: Own,
    ) -> Result<()> {
        self.mount_point(place, Kind::Folder)?;
        self.script.mount(
            Source::Staged(c_string(&own.path)?),
            target,
            Access::Write,
            false,
        )?;
        self.inside_own(target, below, &own, None)
    }

    /// Something of our own with nothing in it. In a read-only folder of ours it needs no mount.
    fn leaf(
        &mut self,
        target: &Path,
        content: &Content,
        place: Place,
        make: impl FnOnce(CString) -> Operation,
    ) -> Result<()> {
        if let Some(Own {
            path,
            writable: false,
        }) = &place.own
        {
            self.script.push(make(c_string(path)?));
            return Ok(());
        }
        let mask = match content {
            Content::Mask(mask) => Some(mask),
            _ => None,
        };
        let path = match self.covers.iter().find(|(like, _)| Some(like) == mask) {
            Some((_, path)) => path.clone(),
            None => {
                let path = c_string(self.script.staged_name())?;
                self.script.push(make(path.clone()));
                self.covers
                    .extend(mask.map(|mask| (mask.clone(), path.clone())));
                path
            }
        };
        self.mount_point(&place, content.kind())?;
        self.script
            .mount(Source::Staged(path), target, Access::Read, mask.is_some())
    }

    fn file_system(
        &mut self,
        source: Source,
        target: &Path,
        place: &Place,
        writable: bool,
    ) -> Result<()> {
        self.mount_point(place, Kind::Folder)?;
        self.script.mount(
            source,
            target,
            if writable {
                Access::Write
            } else {
                Access::Read
            },
            false,
        )
    }

    /// The kernel will not rename a folder that is a mount point anywhere in the namespace. So the
    /// pins go on a copy of the mount that the real one then covers, and moving a file into a
    /// pinned folder does not cross a mount.
    fn pin_folders(&mut self, target: &Path, path: &Path, below: &[Planned]) -> Result<()> {
        let pinned = below
            .iter()
            .filter(|(_, mount)| mount.content == Content::Mask(Mask::Pinned));
        let mut deepest_first = pinned.rev().peekable();
        if deepest_first.peek().is_some() {
            self.script
                .mount(self.script.host(path)?, target, Access::Read, false)?;
            let pin = c_string(self.script.stage_folder(0)?)?;
            for (folder, _) in deepest_first {
                self.script
                    .mount(Source::Staged(pin.clone()), folder, Access::Read, true)?;
            }
        }
        Ok(())
    }

    fn mount_point(&mut self, place: &Place, kind: Kind) -> Result<()> {
        place
            .own
            .as_ref()
            .map_or(Ok(()), |own| self.script.make(&own.path, kind))
    }
}

/// Groups the mounts below `folder` by the entry of `folder` that they are in, in order of name.
fn children<'a>(
    folder: &Path,
    below: &'a [Planned<'a>],
) -> impl Iterator<Item = (&'a OsStr, &'a [Planned<'a>])> + use<'a> {
    use std::os::unix::ffi::OsStrExt;

    let start = if folder.parent().is_some() {
        folder.as_os_str().len() + 1
    } else {
        1
    };
    let name = move |(target, _): &Planned<'a>| {
        let rest = &target.as_os_str().as_bytes()[start..];
        OsStr::from_bytes(rest.split(|&byte| byte == b'/').next().unwrap_or(rest))
    };
    let groups = below.chunk_by(move |one, other| name(one) == name(other));
    groups.map(move |group| (name(&group[0]), group))
}

/// Whether `tree` has an entry `name` of the kind that `mounts` can be put on or in.
fn fits(tree: &Path, target: &Path, name: &OsStr, mounts: &[Planned]) -> bool {
    if mounts
        .iter()
        .all(|(_, mount)| matches!(mount.content, Content::Mask(_)))
    {
        return true;
    }
    let (first, mount) = mounts[0];
    let is_file = first.parent() == Some(target) && mount.content.kind() == Kind::File;
    tree.join(name)
        .symlink_metadata()
        .is_ok_and(|meta| meta.is_dir() != is_file)
}
