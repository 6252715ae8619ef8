//! Images in files: an OCI layout, an archive of one, or what `docker save` writes.

mod archive;
mod docker;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use self::archive::Archive;
use super::digest::Blob;
use super::limits::read_document;
use super::manifest::{Descriptor, Document, Manifest, Source};
use super::{Digest, Format, Local, Reference, Version, excerpt};
use crate::error::{Context, Error, Result};

pub const INDEX: &str = "index.json";

pub struct Files {
    container: Container,
    /// Where the blobs are that are not in their usual place.
    moved: BTreeMap<Digest, String>,
}

enum Container {
    Folder(PathBuf),
    Archive(Archive),
}

/// The source, and the image in it that `local` names.
pub fn open(local: &Local) -> Result<(Files, Manifest)> {
    let container = match local.format {
        Format::OciLayout => Container::Folder(local.path.clone()),
        Format::OciArchive | Format::DockerArchive => {
            Container::Archive(Archive::index(open_regular(&local.path)?)?)
        }
    };
    let mut files = Files {
        container,
        moved: BTreeMap::new(),
    };
    let manifest = match local.format {
        Format::DockerArchive => docker::manifest(&mut files, local.version.as_ref()),
        Format::OciLayout | Format::OciArchive => files.find(local.version.as_ref()),
    }?;
    Ok((files, manifest))
}

impl Files {
    fn find(&self, version: Option<&Version>) -> Result<Manifest> {
        let index = self.document(INDEX).map_err(|error| {
            error.hint("oci: takes a layout's folder, and oci-archive: a tar of one")
        })?;
        let mut entries = Document::parse(&index)?.manifests.unwrap_or_default();
        entries.retain(Descriptor::may_be_image);
        let tag_of = |entry: &Descriptor| entry.annotations.as_ref()?.tag.clone();
        let mut tags: Vec<_> = entries.iter().filter_map(tag_of).collect();
        tags.sort();
        tags.dedup();
        let wanted = match version {
            Some(&Version::Digest(digest)) => {
                let top = self.manifest(digest)?;
                Digest::of(&top).must_be(digest)?;
                return Manifest::resolve(self, &top);
            }
            Some(Version::Tag(tag)) => Some(&**tag),
            // When a tag moves, skopeo and buildah leave its old image listed, without a name.
            None => match &tags[..] {
                [] => None,
                [only] => Some(&**only),
                _ => Some("latest"),
            },
        };
        if let Some(wanted) = wanted {
            entries.retain(|entry| tag_of(entry).is_some_and(|tag| is_named(&tag, wanted)));
            if entries.is_empty() {
                return Err(no_such_image(wanted, &tags));
            }
        } else if entries.len() > 1 && entries.iter().all(|entry| entry.platform.is_none()) {
            let last = excerpt(&entries[entries.len() - 1].digest);
            return Err(Error::new("it has several images, and none has a name")
                .hint(format!("add a digest after a colon; the last is {last:?}")));
        }
        Manifest::choose(self, entries)
    }

    fn read(&self, name: &str) -> Result<Box<dyn Read + Send + '_>> {
        let open = || -> io::Result<Box<dyn Read + Send>> {
            Ok(match &self.container {
                Container::Folder(folder) => Box::new(open_regular(&folder.join(name))?),
                Container::Archive(archive) => Box::new(archive.member(name)?),
            })
        };
        open().context(|| cannot_read(name))
    }

    fn document(&self, name: &str) -> Result<Vec<u8>> {
        read_document(self.read(name)?).context(|| cannot_read(name))
    }

    fn place_of(&self, digest: Digest) -> String {
        let moved = self.moved.get(&digest).cloned();
        moved.unwrap_or_else(|| format!("blobs/sha256/{}", digest.hex()))
    }
}

impl Source for Files {
    fn manifest(&self, digest: Digest) -> Result<Vec<u8>> {
        self.document(&self.place_of(digest))
    }

    fn blob(&self, blob: Blob) -> Result<Box<dyn Read + Send + '_>> {
        self.read(&self.place_of(blob.digest))
    }
}

/// Tools record either a bare tag or a whole reference, in its short form or its long one.
fn is_named(recorded: &str, wanted: &str) -> bool {
    let parse = |name: &str| name.parse::<Reference>().ok();
    recorded == wanted
        || recorded.rsplit_once(':').is_some_and(|(_, tag)| {
            tag == wanted || parse(recorded).is_some_and(|name| Some(name) == parse(wanted))
        })
}

fn no_such_image(wanted: &str, names: &[String]) -> Error {
    let error = Error::new(format!("it has no single image named {wanted:?}"));
    match names {
        [] => error.hint("its images have no names: leave the tag out"),
        _ => error.hint(format!(
            "add one of these after a colon: {:?}",
            excerpt(&names.join(" "))
        )),
    }
}

fn cannot_read(name: &str) -> String {
    format!("cannot read {:?}", excerpt(name))
}

/// Does not hang on a FIFO, or read a device for ever.
fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}
