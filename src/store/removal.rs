//! Deleting trees that a tool or a build has written.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Removes a file, or a folder whatever the modes within it.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    if !top.symlink_metadata()?.is_dir() {
        return fs::remove_file(top);
    }
    fs::remove_dir_all(top).or_else(|_| {
        unshared_bytes(top);
        fs::remove_dir_all(top)
    })
}

/// What removing `top` frees. On the way this opens up folders that a tool made read-only, as Go
/// does with its module cache.
pub fn unshared_bytes(top: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![top.to_owned()]);
    let mut names_seen = std::collections::BTreeMap::new();
    while let Some(path) = pending.pop() {
        let Ok(meta) = path.symlink_metadata() else {
            continue;
        };
        if meta.is_dir() {
            if meta.mode() & 0o700 != 0o700 {
                let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            }
            let children = fs::read_dir(&path).into_iter().flatten().flatten();
            pending.extend(children.map(|child| child.path()));
        }
        let has_all_names = |seen: &mut u64| {
            *seen += 1;
            *seen == meta.nlink()
        };
        if meta.is_dir() || has_all_names(names_seen.entry(meta.ino()).or_default()) {
            bytes += meta.blocks() * 512;
        }
    }
    bytes
}
