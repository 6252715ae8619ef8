//! Images: their names, where they come from, and their roots in the store.
//!
//! This file is all that a warm start runs: it follows a name to a stored image. The rest of the
//! module is for when that is missing or due for a check. `docs/images.md` has the behaviour.

mod digest;
mod engine;
mod install;
pub mod layer;
pub mod limits;
mod local;
mod manifest;
mod pipe;
mod platform;
mod progress;
mod pull;
mod reference;
mod registry;
mod tag;
mod tree;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use digest::Digest;
pub use engine::unpack_export;
pub use platform::Platform;
pub use reference::{Format, Local, Reference, Remote, Version};
pub use registry::fetch::{download, fetch};
pub use tree::{MOUNT_FILES, Tree};
pub use view::View;

use self::tag::Tag;
use crate::config::images::Settings;
use crate::error::{Context, Error, Result};
use crate::store::{Key, Kind, Lease, Store};

/// The folder of an image's entry that holds its flattened layers.
const ROOT: &str = "root";

/// A stored image, which pruning spares until this is dropped.
#[derive(Debug)]
pub struct Image {
    /// Of the manifest for this platform, never of an index.
    pub digest: Digest,
    /// Canonical. Its files are shared with other images and must not be changed.
    pub root: PathBuf,
    pub config: Config,
    lease: Lease,
}

/// How the image asks to be run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    pub env: Vec<String>,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    /// As `80/tcp`.
    pub exposed_ports: BTreeSet<String>,
    pub volumes: BTreeSet<String>,
    pub stop_signal: Option<String>,
    /// What runs a Dockerfile's commands, if not `/bin/sh -c`.
    pub shell: Vec<String>,
    /// Instructions for a Dockerfile that starts from this image.
    pub on_build: Vec<String>,
}

impl Config {
    /// The names and values in `env`. A later one wins, and an entry with no name is passed over.
    pub fn variables(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        let pairs = self.env.iter().filter_map(|entry| entry.split_once('='));
        pairs.filter(|(name, _)| !name.is_empty())
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    digest: Digest,
    config: Config,
}

impl Image {
    /// For the `needs` of an entry that is built on it.
    pub fn key(&self) -> Key {
        image_key(self.digest)
    }

    pub fn into_lease(self) -> Lease {
        self.lease
    }

    fn new(lease: Lease, record: Record) -> io::Result<Self> {
        let root = crate::symlinks::follow(&lease.path().join(ROOT))?;
        Ok(Self {
            digest: record.digest,
            root: (root.exists.then_some(root.end)).ok_or(io::ErrorKind::NotFound)?,
            config: record.config,
            lease,
        })
    }

    /// The stored image of that key, if it is still there.
    pub fn lease(store: &Store, key: &Key) -> Option<Self> {
        let (lease, record) = store.lease(key)?;
        Self::new(lease, record).ok()
    }
}

fn image_key(digest: Digest) -> Key {
    Key {
        kind: Kind::Image,
        name: digest.hex(),
    }
}

/// The image, pulled if it is missing and refreshed if its tag is due for a check.
pub fn get(store: &Store, reference: &Reference, settings: &Settings) -> Result<Image> {
    match (reference, Tag::follow(store, reference)) {
        (Reference::Registry(remote), Some((tag, image)))
            if !settings.offline && tag.is_due(remote, settings.freshness) =>
        {
            Ok(pull::freshen(store, remote, settings, tag).unwrap_or(image))
        }
        (_, Some((_, image))) => Ok(image),
        (_, None) => pull::first(store, reference, settings).context(|| cannot_pull(reference)),
    }
}

/// The image that [`get`] would give without pulling. This never uses the network.
pub fn stored(store: &Store, reference: &Reference) -> Result<Option<Image>> {
    match (reference, Tag::follow(store, reference)) {
        (_, Some((_, image))) => Ok(Some(image)),
        (Reference::Registry(_), None) => Ok(None),
        (Reference::Local(local), None) => {
            let (_, manifest) = local::open(local).context(|| cannot_pull(reference))?;
            Ok(Image::lease(store, &image_key(manifest.digest)))
        }
    }
}

/// The image as its source has it now. Unlike [`get`], this fails if the source does.
pub fn refresh(store: &Store, reference: &Reference, settings: &Settings) -> Result<Image> {
    pull::latest(store, reference, settings).context(|| cannot_pull(reference))
}

/// The registry tags that lead to a stored image.
pub fn stored_tags(store: &Store) -> Vec<Reference> {
    let images = store.list(Kind::Image).into_iter();
    let names = images.flat_map(|image| image.names);
    let references = names.filter_map(|name| name.parse().ok());
    let is_tag = |reference: &Reference| {
        matches!(reference, Reference::Registry(_)) && tag::pinned(reference).is_none()
    };
    references.filter(is_tag).collect()
}

fn cannot_pull(reference: &Reference) -> String {
    match reference {
        Reference::Registry(_) => format!("cannot pull {reference}"),
        Reference::Local(_) => format!("cannot load {reference}"),
    }
}

/// For passing an error through `Read`, which has no room for hints.
fn io_error(error: Error) -> io::Error {
    io::Error::other(error.to_string())
}

/// Foreign text, cut to a length that suits a message.
fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
