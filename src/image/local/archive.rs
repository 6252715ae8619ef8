//! Reading the members of a tar file in place, in any order and from any thread.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use crate::error::{Error, Result};
use crate::image::layer::clean;
use crate::image::limits::MAX_DOCUMENT;
use crate::image::tree::split;

pub struct Archive {
    file: File,
    members: HashMap<Vec<u8>, Member>,
}

enum Member {
    Data {
        offset: u64,
        size: u64,
    },
    /// `docker save` stores a repeated layer once, and links to it.
    Link(Vec<u8>),
}

impl Archive {
    pub fn index(file: File) -> Result<Self> {
        let members = list(&file).map_err(|error| {
            Error::new(format!("cannot read it as a tar file: {error}"))
                .hint("if it is compressed, decompress it first")
        })?;
        Ok(Self { file, members })
    }

    pub fn member(&self, name: &str) -> io::Result<Section<'_>> {
        let member = match self.members.get(&clean(name.as_bytes())?) {
            Some(Member::Link(target)) => self.members.get(target),
            member => member,
        };
        match member {
            Some(&Member::Data { offset, size }) => Ok(Section {
                file: &self.file,
                offset,
                left: size,
            }),
            _ => Err(io::Error::other("the archive has no such file")),
        }
    }
}

fn list(file: &File) -> io::Result<HashMap<Vec<u8>, Member>> {
    let mut archive = tar::Archive::new(Headers { file, read: 0 });
    let mut members = HashMap::new();
    for entry in archive.entries_with_seek()? {
        let entry = entry?;
        let (name, kind) = (clean(&entry.path_bytes())?, entry.header().entry_type());
        let member = match entry.link_name_bytes() {
            Some(target) if kind.is_symlink() => {
                Member::Link(clean(&[split(&name).0, &target].join(&b'/'))?)
            }
            Some(target) if kind.is_hard_link() => Member::Link(clean(&target)?),
            _ => Member::Data {
                offset: entry.raw_file_position(),
                size: entry.size(),
            },
        };
        members.insert(name, member);
    }
    Ok(members)
}

/// Data is skipped by seeking, so what is read is headers, and all of those are kept in memory.
struct Headers<'a> {
    file: &'a File,
    read: u64,
}

impl Read for Headers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read > MAX_DOCUMENT {
            return Err(io::Error::other("it has too many members to be an image"));
        }
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        Ok(count)
    }
}

impl Seek for Headers<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

pub struct Section<'a> {
    file: &'a File,
    offset: u64,
    left: u64,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += count as u64;
        self.left -= count as u64;
        Ok(count)
    }
}
