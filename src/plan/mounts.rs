//! What the sandbox shows where.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use crate::origin::Origin;

/// By absolute, normalised path inside the sandbox. A folder comes before all that is in it.
#[derive(Clone, Debug, Default)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

#[derive(Clone, Debug)]
pub struct Mount {
    pub content: Content,
    pub origin: Origin,
    /// A few words for `--explain`.
    pub purpose: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A host path that holds no symlink, with all that is mounted below it.
    Host {
        path: PathBuf,
        kind: Kind,
        access: Access,
    },
    /// Private, writable and gone afterwards.
    Scratch {
        listable: bool,
    },
    /// Stands in for a host folder that is not granted, so that the tool can create `names` in it.
    /// They are moved there when the tool ends.
    Outbox {
        folder: PathBuf,
        names: Vec<OsString>,
    },
    /// Read-only, and empty but for the mounts below it.
    Folder,
    /// Keeps what the root has here, but cannot be listed.
    Unlisted,
    /// Read-only.
    File(Vec<u8>),
    Link(PathBuf),
    Proc {
        writable: bool,
    },
    /// A new set of pseudo-terminals.
    Pts,
    /// The sandbox's own control group, read-only.
    Cgroup,
    /// Covers something that a `Host` mount shows. It lapses if that has gone by the start.
    Mask(Mask),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Folder,
    /// Anything but a folder.
    File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A unix socket.
    Connect,
    Device,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mask {
    /// Reads as an empty file.
    Empty,
    /// Gives "permission denied".
    Denied(Kind),
    /// A symlink that leads to this path instead.
    Redirected(PathBuf),
    ReadOnly,
    /// A folder that cannot be renamed or removed, so the masks below it stay where the next run
    /// will look for them.
    Pinned,
}

impl Content {
    /// What it takes to mount it on.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Host { kind, .. } | Self::Mask(Mask::Denied(kind)) => *kind,
            Self::File(_) | Self::Link(_) | Self::Mask(Mask::Empty | Mask::Redirected(_)) => {
                Kind::File
            }
            _ => Kind::Folder,
        }
    }

    /// Whether what was at its place still shows.
    pub fn is_transparent(&self) -> bool {
        matches!(
            self,
            Self::Unlisted | Self::Mask(Mask::Pinned | Mask::ReadOnly)
        )
    }
}

impl Mounts {
    /// Replaces what was planned for `target`.
    pub fn set(
        &mut self,
        target: impl Into<PathBuf>,
        content: Content,
        origin: Origin,
        purpose: &'static str,
    ) {
        self.0.insert(
            target.into(),
            Mount {
                content,
                origin,
                purpose,
            },
        );
    }

    pub fn remove(&mut self, target: &Path) {
        self.0.remove(target);
    }

    pub fn get(&self, target: &Path) -> Option<&Mount> {
        self.0.get(target)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Mount)> {
        self.0
            .iter()
            .map(|(target, mount)| (target.as_path(), mount))
    }

    /// `folder` and all below it.
    pub fn within<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Mount)> {
        let from = self
            .0
            .range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
        from.map(|(target, mount)| (target.as_path(), mount))
            .take_while(move |(target, _)| target.starts_with(folder))
    }

    /// The mount that supplies `path`, with its target; `None` if the root does.
    pub fn covering<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Mount)> {
        let mut above = path
            .ancestors()
            .filter_map(|target| Some((target, self.get(target)?)));
        above.find(|(_, mount)| !mount.content.is_transparent())
    }
}
