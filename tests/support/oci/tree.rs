//! Looking at unpacked roots.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use crate::support::Fixture;

/// What boks adds to a root that lacks it.
pub const MOUNT_POINTS: [&str; 15] = [
    "boks",
    "dev",
    "etc",
    "etc/group",
    "etc/hostname",
    "etc/hosts",
    "etc/passwd",
    "etc/resolv.conf",
    "home",
    "proc",
    "run",
    "sys",
    "tmp",
    "var",
    "var/tmp",
];

impl Fixture {
    /// The root of an image that is in the store.
    #[track_caller]
    pub fn stored_root(&self, reference: &str) -> PathBuf {
        let store = boks::store::Store::open(&self.store()).unwrap();
        let image = boks::image::stored(&store, &reference.parse().unwrap());
        image.unwrap().expect("the image is stored").root
    }
}

/// All below `root`, by relative path, without following symlinks.
pub fn walk(root: &Path) -> BTreeMap<PathBuf, Metadata> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, meta) = (entry.path(), entry.metadata().unwrap());
            pending.extend(meta.is_dir().then(|| path.clone()));
            found.insert(path.strip_prefix(root).unwrap().to_owned(), meta);
        }
    }
    found
}
