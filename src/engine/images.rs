//! The images that an engine holds for boks. Each stands for store entries, and goes when they do.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Client, Kind};
use crate::error::{Context, Result};
use crate::store::{self, Key, Store};
use crate::ui;

/// In the store, a file for each such image, which lists its entries.
const RECORDS: &str = "engines";

/// What the engine calls the image that is made of these entries.
pub fn image_name(keys: &[Key]) -> String {
    let family = match keys.last().map(|key| key.kind) {
        Some(store::Kind::Step) => "env",
        Some(store::Kind::Composition) => "tools",
        _ => "image",
    };
    let hash = Sha256::digest(listing(keys));
    format!("localhost/boks-{family}-{}", hex::encode(&hash[..16]))
}

fn listing(keys: &[Key]) -> String {
    keys.iter().map(|key| format!("{key}\n")).collect()
}

fn records(store: &Store, kind: Kind) -> PathBuf {
    store.root().join(RECORDS).join(kind.name())
}

impl Client {
    pub fn has_image(&self, name: &str) -> Result<bool> {
        Ok(!self.ask(["images", "--quiet", name])?.is_empty())
    }

    /// Call this before making the image of `keys`, so that none goes unrecorded. Gives its name.
    pub fn announce_image(&self, store: &Store, keys: &[Key]) -> Result<String> {
        let (name, folder) = (image_name(keys), records(store, self.kind));
        let file = folder.join(name.trim_start_matches("localhost/"));
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&file, listing(keys)))
            .context(|| format!("cannot write {}", file.display()))?;
        Ok(name)
    }
}

/// Removes the engines' images of entries that have left the store. What resists waits its turn.
pub fn forget_stale(store: &Store) {
    for kind in [Kind::Podman, Kind::Docker] {
        let records = fs::read_dir(records(store, kind)).into_iter().flatten();
        for record in records.flatten().map(|record| record.path()) {
            let keys = fs::read_to_string(&record).unwrap_or_default();
            let is_held = |key| Key::parse(key).is_some_and(|key| store.holds(&key));
            if !keys.lines().all(is_held)
                && let Err(error) = forget(kind, &record)
            {
                ui::notice(error);
            }
        }
    }
}

fn forget(kind: Kind, record: &Path) -> Result<()> {
    let name = format!(
        "localhost/{}",
        record.file_name().unwrap_or_default().display()
    );
    let remove = || -> Result<()> {
        let client = Client::find(kind)?;
        if client.has_image(&name)? {
            client.ask(["rmi", &name])?;
        }
        Ok(fs::remove_file(record)?)
    };
    remove().context(|| format!("cannot remove the image {name}"))
}
