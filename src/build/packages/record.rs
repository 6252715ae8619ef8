//! The versions that an order was resolved to. They outlast the store, and the image.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Order;
use crate::config::spec::Provider;
use crate::dirs::Dirs;
use crate::error::{Context, Result};
use crate::own_files;
use crate::store::Key;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub order: Order,
    /// The image of the last build that succeeded.
    pub built_on: Option<Key>,
    /// When a build on a newer one failed.
    pub failed: Option<SystemTime>,
    /// Each in the form that its driver reads and writes.
    pub versions: BTreeMap<Provider, String>,
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.data.join("locks/v1")
}

/// A tag keeps its record when it moves, while another tag resolves for itself.
pub fn path(dirs: &Dirs, order: &Order, hashes: &[String]) -> PathBuf {
    let name = crate::build::hash(&(&order.image, hashes, std::env::consts::ARCH));
    folder(dirs).join(name + ".json")
}

pub fn all(dirs: &Dirs) -> Vec<PathBuf> {
    let entries = folder(dirs).read_dir().into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path());
    files
        .filter(|file| file.extension().is_some_and(|ending| ending == "json"))
        .collect()
}

impl Record {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let read = || -> Result<_> {
            match fs::read(path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
                bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
            }
        };
        read()
            .context(|| format!("cannot read the recorded versions in {}", path.display()))
            .map_err(|error| error.hint("delete that file to resolve the packages again"))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        own_files::replace(path, &serde_json::to_vec_pretty(self)?)
            .context(|| format!("cannot record the versions in {}", path.display()))
    }
}
