//! From a tar stream to a stored layer. The tar crate only parses; nothing here follows a path.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use tar::{Entry, EntryType};

use super::sparse::Sparse;
use super::{Change, Time, Writer, at_path};
use crate::image::limits::{Budget, MAX_HEADER, MAX_PATH};
use crate::image::pipe::read_fully;

const BLOCK: u64 = 512;

/// What a layer takes of an image's [`Budget`].
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Cost {
    pub bytes: u64,
    pub entries: u64,
}

/// Unpacks `tar` into the empty `folder`, and reads on to the end of the stream.
pub fn unpack(tar: impl Read, folder: &Path, budget: &Budget) -> io::Result<Cost> {
    let meter = Meter::default();
    let mut archive = tar::Archive::new(Metered { tar, meter: &meter });
    let mut unpacker = Unpacker {
        writer: Writer::create(folder)?,
        buffer: vec![0; 128 << 10],
        budget,
        cost: Cost::default(),
    };
    let mut entries = archive.entries()?;
    loop {
        let start = meter.position.get();
        meter.header_start.set(Some(start));
        let Some(mut entry) = entries.next().transpose()? else {
            break;
        };
        meter.header_start.set(None);
        // Paid in advance, so that a huge file is refused before it is written.
        unpacker.spend(entry.size().saturating_add(meter.position.get() - start), 1)?;
        unpacker
            .add(&mut entry)
            .and_then(|()| io::copy(&mut entry, &mut io::sink()))
            .map_err(|error| at_path(&entry.path_bytes(), &error))?;
    }
    let mut rest = archive.into_inner().tar;
    while let count @ 1.. = rest.read(&mut unpacker.buffer)? {
        unpacker.spend(count as u64, 0)?;
    }
    unpacker.writer.finish()?;
    Ok(unpacker.cost)
}

#[derive(Default)]
struct Meter {
    position: Cell<u64>,
    /// Where the last entry's data ended, for as long as the parser looks for the next entry.
    header_start: Cell<Option<u64>>,
}

/// Bounds what the parser holds in memory for one entry, supplies a missing final padding, and
/// makes an error of data that ends early.
struct Metered<'a, R> {
    tar: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.meter.position.get();
        let mut count = self.tar.read(buffer)?;
        match self.meter.header_start.get() {
            None if count == 0 && !buffer.is_empty() => {
                return Err(io::Error::other("the archive ends within this file"));
            }
            Some(start) if position - start > MAX_HEADER => {
                return Err(io::Error::other(format!(
                    "the header of an entry is over the limit of {} MiB",
                    MAX_HEADER >> 20
                )));
            }
            Some(start) if count == 0 => {
                let padding = start.next_multiple_of(BLOCK).saturating_sub(position);
                count = buffer.len().min(padding as usize);
                buffer[..count].fill(0);
            }
            _ => {}
        }
        self.meter.position.set(position + count as u64);
        Ok(count)
    }
}

struct Unpacker<'a> {
    writer: Writer,
    buffer: Vec<u8>,
    budget: &'a Budget,
    cost: Cost,
}

impl Unpacker<'_> {
    fn spend(&mut self, bytes: u64, entries: u64) -> io::Result<()> {
        self.cost.bytes = self.cost.bytes.saturating_add(bytes);
        self.cost.entries += entries;
        self.budget.spend(bytes, entries)
    }

    fn add(&mut self, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        // Global records and volume labels describe the archive. Asking for the records of such
        // an entry would read all of it into memory.
        if matches!(kind.as_byte(), b'g' | b'x' | b'V') {
            return Ok(());
        }
        let (modified, mut sparse) = read_records(entry)?;
        let name = sparse
            .name
            .take()
            .unwrap_or_else(|| entry.path_bytes().into());
        let path = clean(&name)?;
        if let Some((path, change)) = whiteout(&path)? {
            return self.writer.push(&path, change);
        }
        // Archives from before ustar mark a folder by its slash.
        let is_folder = kind.is_dir() || (kind.is_file() && name.ends_with(b"/"));
        if path.is_empty() {
            return match is_folder {
                true => Ok(()),
                false => Err(io::Error::other("the root must be a folder")),
            };
        }
        let mode = entry.header().mode().unwrap_or_default();
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        match (kind, sparse.size) {
            _ if is_folder => self.writer.push(&path, Change::Folder { mode, modified }),
            (EntryType::Link, _) => self.writer.push(&path, Change::HardLink(&clean(&target)?)),
            (EntryType::Symlink, _) => {
                let target = within_limit(&target)?;
                self.writer
                    .push(&path, Change::Symlink { target, modified })
            }
            // Devices need privileges, and a FIFO would connect all sandboxes that share the root.
            (EntryType::Char | EntryType::Block | EntryType::Fifo, _) => {
                self.writer.file(&path, mode, modified, |_| Ok(()))
            }
            (_, Some(size)) => {
                self.spend(size.saturating_sub(entry.size()), 0)?;
                let expand = |file: &mut File| sparse.expand(size, entry, file);
                self.writer.file(&path, mode, modified, expand)
            }
            // POSIX has unknown kinds read as regular files.
            (_, None) => self.writer.file(&path, mode, modified, |file| {
                copy(entry, file, &mut self.buffer, kind.is_gnu_sparse())
            }),
        }
    }
}

fn copy(data: &mut impl Read, file: &mut File, buffer: &mut [u8], holes: bool) -> io::Result<()> {
    while let count @ 1.. = read_fully(data, buffer)? {
        if holes && buffer[..count].iter().all(|&byte| byte == 0) {
            let end = file.seek(io::SeekFrom::Current(count as i64))?;
            file.set_len(end)?;
        } else {
            file.write_all(&buffer[..count])?;
        }
    }
    Ok(())
}

/// What the tar crate leaves to its caller of the PAX records.
fn read_records(entry: &mut Entry<'_, impl Read>) -> io::Result<(Time, Sparse)> {
    let mut modified = Time {
        seconds: entry.header().mtime().unwrap_or_default().cast_signed(),
        nanoseconds: 0,
    };
    let mut sparse = Sparse::default();
    // A binary attribute with a line feed in it reads as malformed, and attributes are dropped.
    for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
        if let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") {
            sparse.note(key, record.value_bytes())?;
        } else if record.key_bytes() == b"mtime" {
            modified = record.value().ok().and_then(parse_time).unwrap_or(modified);
        }
    }
    Ok((modified, sparse))
}

fn parse_time(text: &str) -> Option<Time> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    Some(Time {
        seconds: seconds.parse().ok()?,
        nanoseconds: format!("{fraction:0<9.9}").parse().ok()?,
    })
}

/// The path relative to the root, without `.` and `..`.
pub fn clean(path: &[u8]) -> io::Result<Vec<u8>> {
    let mut names = Vec::new();
    for name in within_limit(path)?.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if names.pop().is_some() => {}
            b".." => return Err(io::Error::other("the path leads out of the image")),
            name => names.push(name),
        }
    }
    Ok(names.join(&b'/'))
}

fn within_limit(path: &[u8]) -> io::Result<&[u8]> {
    if path.len() > MAX_PATH {
        let message = format!("the path is over the limit of {MAX_PATH} bytes");
        return Err(io::Error::other(message));
    }
    Ok(path)
}

/// The path that a whiteout or an opaque marker is about.
fn whiteout(path: &[u8]) -> io::Result<Option<(Vec<u8>, Change<'static>)>> {
    let (folder, name) = crate::image::tree::split(path);
    match name.strip_prefix(b".wh.") {
        None => Ok(None),
        Some(b"" | b"." | b"..") => Err(io::Error::other("the whiteout names no file")),
        Some(b".wh..opq") => Ok(Some((folder.into(), Change::Opaque))),
        Some(name) => Ok(Some((
            clean(&[folder, name].join(&b'/'))?,
            Change::Whiteout,
        ))),
    }
}
