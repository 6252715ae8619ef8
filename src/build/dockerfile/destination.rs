//! Putting files into a root in which nothing runs. Its symlinks are resolved within it, and its
//! files are shared with other roots, so they are replaced and never written to.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::chmod::Chmod;
use super::source::{Form, Item, Nature, Selection, Source};
use super::state::Snapshot;
use crate::build::stage::ROOT;
use crate::build::tree;
use crate::error::{Context, Error, Result};
use crate::image::View;
use crate::symlinks;

pub struct Destination {
    root: PathBuf,
}

#[derive(Default)]
pub struct Manner {
    pub chmod: Chmod,
    /// The files will be written to, so they cannot be links to the store's.
    pub is_private: bool,
}

impl Manner {
    /// As everywhere in the store, the owner keeps access and nothing is set-id.
    fn permissions(&self, mode: u32, is_folder: bool) -> Permissions {
        let mode = self.chmod.apply(mode, is_folder);
        Permissions::from_mode(if is_folder {
            mode & 0o1777 | 0o700
        } else {
            mode & 0o777 | 0o400
        })
    }
}

impl Destination {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    /// Starts the root of `entry` with the same files as `on`.
    pub fn on(on: &Snapshot, entry: &Path) -> Result<Self> {
        let root = entry.join(ROOT);
        tree::link(&on.root, &root).map_err(crate::store::draft_error)?;
        Ok(Self { root })
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        let meta = View::new(&self.root).metadata(path);
        meta.is_some_and(|meta| meta.is_dir())
    }

    /// Makes the folder that `path` leads to, and gives its place on the host, free of symlinks.
    pub fn folder(&self, path: &Path) -> Result<PathBuf> {
        let make = || {
            let route = symlinks::follow_in(&self.root, path)?;
            let made = tree::create_folders(&self.root, &route.end)?;
            made.ok_or_else(|| Error::new("a file is in the way"))
        };
        make().context(|| format!("cannot make the folder {}", path.display()))
    }

    /// Makes a file where `path` leads, which `fill` writes.
    pub fn write(
        &self,
        path: &Path,
        mode: u32,
        manner: &Manner,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let mut options = File::options();
        let place = self.vacate(self.place_of_file(path)?)?;
        let mut file = options
            .read(true)
            .write(true)
            .create_new(true)
            .open(place)?;
        fill(&mut file)?;
        Ok(file.set_permissions(manner.permissions(mode, false))?)
    }

    /// Makes `path` the file, or fills it with what is in the folder.
    pub fn put(
        &self,
        source: &Source,
        selection: &Selection,
        path: &Path,
        manner: &Manner,
    ) -> Result<()> {
        // Where the folders above the current item went.
        let mut folders: Vec<PathBuf> = Vec::new();
        for item in &selection.items {
            folders.truncate(item.depth);
            let name = item.path.file_name().unwrap_or_default();
            match (folders.last().map(|folder| folder.join(name)), &item.form) {
                (None, Form::Folder) => folders.push(self.folder(path)?),
                (None, _) => self.file(source, item, self.place_of_file(path)?, manner)?,
                (Some(place), Form::Folder) => {
                    folders.push(self.merge(source, item, place, manner)?)
                }
                (Some(place), _) => self.file(source, item, place, manner)?,
            }
        }
        Ok(())
    }

    fn inner<'a>(&self, place: &'a Path) -> &'a Path {
        place.strip_prefix(&self.root).unwrap_or(place)
    }

    fn place_of_file(&self, path: &Path) -> Result<PathBuf> {
        let end = symlinks::follow_in(&self.root, path)?.end;
        let folder = self.folder(end.parent().unwrap_or(&end))?;
        Ok(folder.join(end.file_name().unwrap_or_default()))
    }

    fn vacate(&self, place: PathBuf) -> Result<PathBuf> {
        match fs::remove_file(&place) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error)
                .context(|| format!("cannot put a file at /{}", self.inner(&place).display())),
            _ => Ok(place),
        }
    }

    fn merge(
        &self,
        source: &Source,
        item: &Item,
        place: PathBuf,
        manner: &Manner,
    ) -> Result<PathBuf> {
        match place.symlink_metadata() {
            Err(_) => fs::create_dir(&place)?,
            // As with `lib` on an image where that leads to `usr/lib`.
            Ok(meta) if !meta.is_dir() => {
                return self.folder(&Path::new("/").join(self.inner(&place)));
            }
            // An archive need not list its folders, so their modes may be guesses.
            Ok(_) if matches!(source.nature, Nature::Archive) => return Ok(place),
            Ok(_) => {}
        }
        fs::set_permissions(&place, manner.permissions(item.mode, true))?;
        Ok(place)
    }

    fn file(&self, source: &Source, item: &Item, place: PathBuf, manner: &Manner) -> Result<()> {
        let place = self.vacate(place)?;
        let permissions = manner.permissions(item.mode, false);
        let can_share = !matches!(source.nature, Nature::Context { .. })
            && !manner.is_private
            && permissions.mode() == item.mode;
        match &item.form {
            Form::Folder => unreachable!("folders are merged"),
            Form::Symlink(target) => Ok(symlink(target, place)?),
            Form::File(_) if can_share => {
                Ok(tree::link_file(&source.root.join(&item.path), &place)?)
            }
            Form::File(version) => source.read(&item.path, version, |file| {
                let mut copy = File::create_new(place)?;
                io::copy(file, &mut copy).map_err(crate::store::draft_error)?;
                copy.set_permissions(permissions)?;
                Ok(copy.set_modified(file.metadata()?.modified()?)?)
            }),
        }
    }
}
