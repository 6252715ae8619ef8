//! Reading a root as a sandbox would see it, so that its symlinks lead nowhere outside.
//!
//! Paths are resolved first and opened afterwards, so this is not for a folder that a tool can change.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::small_file;
use crate::symlinks::{self, under};

/// An unpacked root, or the host's. Paths are as seen from inside it.
#[derive(Clone, Debug)]
pub struct View(PathBuf);

impl View {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn is_host(&self) -> bool {
        self.0.parent().is_none()
    }

    /// Where `path` leads, if to anything.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let route = symlinks::follow_in(&self.0, path.as_ref()).ok()?;
        route.exists.then_some(route.end)
    }

    /// The host's path for one whose folders are resolved.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        under(&self.0, path)
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> Option<Metadata> {
        self.on_host(&self.resolve(path)?).metadata().ok()
    }

    /// Of a small regular file.
    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        let bytes = small_file::read(&self.on_host(&self.resolve(path)?))?;
        let text = String::from_utf8_lossy(&bytes);
        Some(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// In order of name.
    pub fn list(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let folder = folder.as_ref();
        let entries = self.resolve(folder);
        let entries = entries.and_then(|end| self.on_host(&end).read_dir().ok());
        let entries = entries.into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|e| folder.join(e.file_name())).collect();
        paths.sort();
        paths
    }

    /// The paths that match `pattern`, in order. `*` stays within one name, and the names after the
    /// last one need not exist.
    pub fn matching(&self, pattern: impl AsRef<Path>) -> Vec<PathBuf> {
        let mut paths = vec![PathBuf::from("/")];
        for part in pattern.as_ref().iter().filter(|&part| part != "/") {
            let Some(glob) = part.to_str().filter(|part| part.contains('*')) else {
                paths.iter_mut().for_each(|path| path.push(part));
                continue;
            };
            let glob = WildMatch::new(glob);
            paths = paths.iter().flat_map(|folder| self.list(folder)).collect();
            paths.retain(|path| {
                glob.matches(&path.file_name().unwrap_or_default().to_string_lossy())
            });
        }
        paths
    }
}
