//! Making one root out of another. Nothing runs in either meanwhile, and no symlink is followed.

use std::collections::BTreeSet;
use std::fs::{self, File, FileTimes, Metadata, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::XattrFlags;

/// On a folder of an overlay's changes that took the place of the image's.
const OPAQUE: &str = "user.overlay.opaque";

/// A folder that all may read, whatever the umask.
pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Makes the folder `inner` of `root` and those above it, and gives its path. `None` if something
/// else, such as a symlink, is in the way.
pub fn create_folders(root: &Path, inner: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = root.to_owned();
    for component in inner.components() {
        match component {
            Component::RootDir => continue,
            Component::Normal(name) => path.push(name),
            _ => return Ok(None),
        }
        match path.symlink_metadata() {
            Ok(meta) if meta.is_dir() => {}
            Ok(_) => return Ok(None),
            Err(_) => create_folder(&path)?,
        }
    }
    Ok(Some(path))
}

/// Without extended attributes an overlay may mount, but cannot record a replaced folder.
pub fn can_hold_overlay(folder: &Path) -> bool {
    rustix::fs::setxattr(folder, "user.boks", b"", XattrFlags::empty()).is_ok()
}

/// A second tree with the same files, which therefore must be replaced rather than changed.
pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    replicate(from, from.symlink_metadata()?.file_type(), to, link_file)
}

/// A second tree with files of its own.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    replicate(from, from.symlink_metadata()?.file_type(), to, copy_file)
}

pub fn link_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::hard_link(from, to) {
        Err(error) if error.kind() == io::ErrorKind::TooManyLinks => copy_file(from, to),
        linked => linked,
    }
}

/// Keeps the time, which Python checks its compiled files against, but no set-id bit.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
    let meta = source.metadata()?;
    io::copy(&mut source, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(meta.mode() & 0o777))?;
    copy.set_modified(meta.modified()?)
}

type Duplicate = fn(&Path, &Path) -> io::Result<()>;

fn replicate(from: &Path, kind: fs::FileType, to: &Path, file: Duplicate) -> io::Result<()> {
    if kind.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    if !kind.is_dir() {
        return file(from, to);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let to = to.join(entry.file_name());
        replicate(&entry.path(), entry.file_type()?, &to, file)?;
    }
    let meta = from.symlink_metadata()?;
    fs::set_permissions(to, meta.permissions())?;
    restore_time(to, &meta)
}

fn restore_time(folder: &Path, meta: &Metadata) -> io::Result<()> {
    File::open(folder)?.set_times(FileTimes::new().set_modified(meta.modified()?))
}

/// Makes what a step wrote fit for the store: only files, folders and symlinks, all open to their
/// owner, and none set-id. If it holds an overlay's changes to `lower`, it gets the rest of that.
pub fn settle(folder: &Path, lower: Option<&Path>) -> io::Result<()> {
    let meta = folder.symlink_metadata()?;
    open_to_owner(folder, &meta, 0o700)?;
    let is_opaque = || rustix::fs::getxattr(folder, OPAQUE, &mut [0; 1][..]).is_ok();
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|meta| meta.is_dir());
    let lower = lower.filter(|lower| is_folder(lower) && !is_opaque());

    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<BTreeSet<_>>>()?;
    for name in &names {
        let path = folder.join(name);
        let meta = path.symlink_metadata()?;
        if meta.is_dir() {
            settle(&path, lower.map(|lower| lower.join(name)).as_deref())?;
        } else if meta.is_file() {
            open_to_owner(&path, &meta, 0o400)?;
        } else if !meta.is_symlink() {
            // An overlay marks a removal with a device.
            fs::remove_file(path)?;
        }
    }
    for entry in lower.map(fs::read_dir).transpose()?.into_iter().flatten() {
        let entry = entry?;
        if !names.contains(&entry.file_name()) {
            let to = folder.join(entry.file_name());
            replicate(&entry.path(), entry.file_type()?, &to, link_file)?;
        }
    }
    restore_time(folder, &meta)
}

fn open_to_owner(path: &Path, meta: &Metadata, rights: u32) -> io::Result<()> {
    match meta.mode() & 0o1777 | rights {
        mode if mode == meta.mode() & 0o7777 => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode)),
    }
}

/// Replaces the files of `copy` that are still as in `original` with links to those.
pub fn share_unchanged(copy: &Path, original: &Path) -> io::Result<()> {
    let folder = copy.symlink_metadata()?;
    for entry in fs::read_dir(copy)?.collect::<io::Result<Vec<_>>>()? {
        let (ours, theirs) = (entry.path(), original.join(entry.file_name()));
        let (now, Ok(before)) = (entry.metadata()?, theirs.symlink_metadata()) else {
            continue;
        };
        let outline = |meta: &Metadata| (meta.mode(), meta.len(), meta.modified().ok());
        if now.is_dir() && before.is_dir() {
            share_unchanged(&ours, &theirs)?;
        } else if now.is_file()
            && outline(&now) == outline(&before)
            && have_same_content(&ours, &theirs)?
        {
            fs::remove_file(&ours)?;
            link_file(&theirs, &ours)?;
        }
    }
    restore_time(copy, &folder)
}

/// A piece at a time, since an image's file may be larger than memory.
fn have_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(64 << 10, file));
    let (mut one, mut other) = (open(one)?, open(other)?);
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours == theirs);
        }
        one.consume(length);
        other.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_shared_only_if_its_last_byte_is_the_same_too() {
        let folder = tempfile::tempdir().unwrap();
        let [original, changed] = ["original", "changed"].map(|name| folder.path().join(name));
        let mut content = vec![1; 200_000];
        fs::create_dir(&original).unwrap();
        for name in ["same", "edited"] {
            fs::write(original.join(name), &content).unwrap();
        }
        copy(&original, &changed).unwrap();
        content[199_999] = 2;
        fs::write(changed.join("edited"), &content).unwrap();
        let before = original.join("edited").metadata().unwrap();
        restore_time(&changed.join("edited"), &before).unwrap();

        share_unchanged(&changed, &original).unwrap();
        let names = |name| changed.join(name).metadata().unwrap().nlink();
        assert_eq!([names("same"), names("edited")], [2, 1]);
    }
}
