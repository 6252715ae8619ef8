//! What the store remembers of a reference: the image that it led to, and how long that holds.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Digest, Format, Image, Local, Reference, Remote, Version, image_key};
use crate::error::Result;
use crate::memo::Stamp;
use crate::store::{Pointer, Store};

/// How long a check that failed is put off.
const RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Tag {
    Registry {
        /// What the registry has under the tag: an index, or the manifest itself.
        top: Digest,
        checked: SystemTime,
        /// When the last check failed, if it did.
        failed: Option<SystemTime>,
    },
    /// Of the file that changes whenever the source does. `None` if it was too new to rely on.
    Local(Option<Stamp>),
}

impl Tag {
    pub fn checked_now(top: Digest) -> Self {
        Self::Registry {
            top,
            checked: SystemTime::now(),
            failed: None,
        }
    }

    /// Take this before reading the source.
    pub fn of_local(local: &Local) -> Self {
        Self::Local(stamp(local).filter(|stamp| stamp.is_settled(SystemTime::now())))
    }

    /// The stored image of `reference`, unless that is a local source that may have changed.
    pub fn follow(store: &Store, reference: &Reference) -> Option<(Self, Image)> {
        let Some(pointer) = store.pointer::<Self>(&name(reference)) else {
            // A manifest's digest names its image, however that came to be stored.
            let digest = pinned(reference)?;
            let image = Image::lease(store, &image_key(digest))?;
            return Some((Self::checked_now(digest), image));
        };
        if let (Reference::Local(local), Self::Local(known)) = (reference, pointer.state)
            && known? != stamp(local)?
        {
            return None;
        }
        Some((pointer.state, Image::lease(store, &pointer.target)?))
    }

    pub fn save(self, store: &Store, reference: &Reference, image: Digest) -> Result<()> {
        store.set_pointer(&Pointer {
            name: name(reference),
            target: image_key(image),
            state: self,
        })
    }

    pub fn is_due(self, remote: &Remote, freshness: Option<Duration>) -> bool {
        // A time in the future was written under a wrong clock, and proves nothing.
        let within = |time: SystemTime, span| time.elapsed().is_ok_and(|age| age < span);
        match (self, &remote.version, freshness) {
            (
                Self::Registry {
                    checked, failed, ..
                },
                Version::Tag(_),
                Some(freshness),
            ) => !within(checked, freshness) && !failed.is_some_and(|at| within(at, RETRY_AFTER)),
            _ => false,
        }
    }

    pub fn top(self) -> Option<Digest> {
        match self {
            Self::Registry { top, .. } => Some(top),
            Self::Local(_) => None,
        }
    }

    pub fn failed_now(mut self) -> Self {
        if let Self::Registry { failed, .. } = &mut self {
            *failed = Some(SystemTime::now());
        }
        self
    }
}

/// The name of the pointer, which is a reference that means the same from any folder.
pub fn name(reference: &Reference) -> String {
    match reference {
        Reference::Local(local) if local.path.is_relative() => {
            let mut local = local.clone();
            local.path = std::path::absolute(&local.path).unwrap_or(local.path);
            Reference::Local(local).to_string()
        }
        _ => reference.to_string(),
    }
}

/// The digest of a registry reference that has one.
pub fn pinned(reference: &Reference) -> Option<Digest> {
    match reference {
        Reference::Registry(Remote {
            version: Version::Digest(digest),
            ..
        }) => Some(*digest),
        _ => None,
    }
}

fn stamp(local: &Local) -> Option<Stamp> {
    let of = |file: &Path| Some(Stamp::of(&rustix::fs::stat(file).ok()?));
    match local.format {
        Format::OciLayout => of(&local.path.join(super::local::INDEX)),
        Format::OciArchive | Format::DockerArchive => of(&local.path),
    }
}
