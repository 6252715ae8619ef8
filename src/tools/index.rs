//! Indexes of tools: the built-in one, and the one at `index_url`, of which the store has a copy.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::config::entry::{Groups, Tools};
use crate::config::file;
use crate::config::user::Config;
use crate::error::{Context, Result};
use crate::image;
use crate::memo::Stamp;
use crate::own_files;

/// How long a run waits for an index that it has no copy of, and for a newer copy.
const FIRST_FETCH_TIME: Duration = Duration::from_secs(10);
const REFRESH_TIME: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

/// Other top-level keys are passed over, so that an index can describe itself.
#[derive(Default, Deserialize)]
pub struct Index {
    pub tools: Tools,
    #[serde(default)]
    pub groups: Groups,
}

impl Index {
    pub fn built_in() -> Result<Self> {
        let Config { tools, groups, .. } =
            Config::parse(Path::new("the built-in index"), include_str!("index.toml"))?;
        Ok(Self { tools, groups })
    }

    fn from_json(json: &[u8]) -> Result<Self> {
        let index: Self =
            serde_json::from_str(str::from_utf8(json)?.trim_start_matches('\u{feff}'))?;
        for (name, entry) in &index.tools {
            super::catalog::check(&entry.0)
                .map_err(|(_, cause)| cause)
                .context(|| format!("`{}`", **name))?;
        }
        Ok(index)
    }
}

/// The index at `index_url`.
pub struct Remote<'a> {
    pub url: &'a str,
    pub store: &'a Path,
    pub freshness: Option<Duration>,
}

/// The store's copy of a remote index.
pub struct Copy {
    pub index: Index,
    pub stamp: Option<Stamp>,
    /// When it should be fetched again.
    pub due: Option<SystemTime>,
}

pub fn copy_path(store: &Path) -> PathBuf {
    store.join("index/index.json")
}

impl Remote<'_> {
    /// `None` if the copy is missing, damaged or from another URL.
    pub fn copy(&self) -> Option<Copy> {
        let path = copy_path(self.store);
        if fs::read(self.marker("source")).is_ok_and(|source| source != self.source()) {
            return None;
        }
        let content = file::read(&path).ok()??;
        let after = |file: &Path, span| file.metadata().ok()?.modified().ok()?.checked_add(span);
        let stale = self.freshness.and_then(|freshness| after(&path, freshness));
        let retry = after(&self.marker("failed"), RETRY_AFTER);
        Some(Copy {
            index: Index::from_json(content.text.as_bytes()).ok()?,
            stamp: content.stamp,
            due: stale.map(|stale| retry.map_or(stale, |retry| retry.max(stale))),
        })
    }

    /// Replaces the copy. A bad answer leaves the old one, and puts the next try off.
    pub fn fetch(&self) -> Result<Index> {
        let time = if self.copy().is_some() {
            REFRESH_TIME
        } else {
            FIRST_FETCH_TIME
        };
        let fetched = image::fetch(self.url, time, file::LIMIT).and_then(|json| {
            let index = Index::from_json(&json)?;
            self.save(&json)?;
            Ok(index)
        });
        // Without the marker, the next run merely tries again.
        let _ = match fetched {
            Ok(_) => fs::remove_file(self.marker("failed")),
            Err(_) => File::create(self.marker("failed")).map(drop),
        };
        fetched.context(|| "cannot fetch the index at index_url")
    }

    fn save(&self, json: &[u8]) -> std::io::Result<()> {
        own_files::replace(&copy_path(self.store), json)?;
        own_files::replace(&self.marker("source"), &self.source())
    }

    fn marker(&self, name: &str) -> PathBuf {
        copy_path(self.store).with_file_name(name)
    }

    /// A hash, since the URL may hold a token.
    fn source(&self) -> Vec<u8> {
        hex::encode(Sha256::digest(self.url)).into_bytes()
    }
}
