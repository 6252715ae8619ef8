//! Deleting trees that a tool or a build has written.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Removes a file, or a folder whatever the modes within it.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    if !top.symlink_metadata()?.is_dir() {
        return fs::remove_file(top);
    }
    fs::remove_dir_all(top).or_else(|_| {
        open_up(top, |_| {});
        fs::remove_dir_all(top)
    })
}

/// What removing `top` frees. To count that, it opens up closed folders.
pub fn unshared_bytes(top: &Path) -> u64 {
    let (mut bytes, mut names_seen) = (0, BTreeMap::<u64, u64>::new());
    open_up(top, |meta| {
        let seen = names_seen.entry(meta.ino()).or_default();
        *seen += 1;
        if meta.is_dir() || *seen == meta.nlink() {
            bytes += meta.blocks() * 512;
        }
    });
    bytes
}

/// Visits all in a tree, and gives the owner back the folders that a tool closed, as Go does with
/// its module cache.
fn open_up(top: &Path, mut visit: impl FnMut(&Metadata)) {
    let mut pending = vec![top.to_owned()];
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
        visit(&meta);
    }
}
