//! A layer as the store keeps it: a list of changes, and the content of its files under numbers.
//!
//! Unpacking therefore never opens a path that the image chose. Only [`Tree`](super::Tree) does,
//! when it stacks layers into a root.

mod decompress;
mod sparse;
mod unpack;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

pub use decompress::decompress;
pub(super) use unpack::clean;
pub use unpack::{Cost, unpack};

/// The folder of the numbered files, and the list among them.
const FILES: &str = "files";
const CHANGES: &str = "changes";

/// What a layer does at one path.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change<'a> {
    Folder {
        mode: u32,
        modified: Time,
    },
    /// The number is from the writer; the file there has the mode and the time.
    File(u32),
    Symlink {
        target: &'a [u8],
        modified: Time,
    },
    /// One more name for what is at this path in the root.
    HardLink(&'a [u8]),
    /// Removes what lower layers have there.
    Whiteout,
    /// Empties the folder of what lower layers have in it.
    Opaque,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
}

impl From<Time> for Timestamps {
    fn from(time: Time) -> Self {
        let time = Timespec {
            tv_sec: time.seconds,
            tv_nsec: time.nanoseconds.into(),
        };
        Self {
            last_access: time,
            last_modification: time,
        }
    }
}

/// A layer that is open for reading. It stays so when its folder is renamed.
pub struct Layer {
    files: File,
}

impl Layer {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let files = File::open(folder.join(FILES))?;
        Ok(Self { files })
    }

    /// The folder in which the file of `Change::File(N)` has the name N.
    pub(super) fn files(&self) -> BorrowedFd<'_> {
        self.files.as_fd()
    }

    /// Calls `visit` with each path and change, in order. An error is given the path.
    pub(super) fn for_each(
        &self,
        mut visit: impl FnMut(&[u8], Change<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let changes = rustix::fs::openat(&self.files, CHANGES, flags, Mode::empty())?;
        let mut changes = BufReader::with_capacity(64 << 10, File::from(changes));
        let (mut length, mut record) = ([0; 2], Vec::new());
        while !changes.fill_buf()?.is_empty() {
            changes.read_exact(&mut length)?;
            record.resize(u16::from_le_bytes(length).into(), 0);
            changes.read_exact(&mut record)?;
            let (path, change) = postcard::from_bytes(&record).map_err(io::Error::other)?;
            visit(path, change).map_err(|error| at_path(path, &error))?;
        }
        Ok(())
    }
}

/// Makes a layer in an empty folder.
struct Writer {
    changes: BufWriter<File>,
    files: File,
    next_file: u32,
}

impl Writer {
    fn create(folder: &Path) -> io::Result<Self> {
        let files = folder.join(FILES);
        fs::create_dir(&files)?;
        Ok(Self {
            changes: BufWriter::with_capacity(64 << 10, File::create_new(files.join(CHANGES))?),
            files: File::open(files)?,
            next_file: 0,
        })
    }

    /// `path` is relative to the root, with no `.` or `..` in it.
    fn push(&mut self, path: &[u8], change: Change<'_>) -> io::Result<()> {
        let record = postcard::to_stdvec(&(path, change)).map_err(io::Error::other)?;
        let length = u16::try_from(record.len()).map_err(io::Error::other)?;
        self.changes.write_all(&length.to_le_bytes())?;
        self.changes.write_all(&record)
    }

    /// Adds a regular file, which `fill` writes. Its owner can read it, and it has no set-id bit.
    fn file(
        &mut self,
        path: &[u8],
        mode: u32,
        modified: Time,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let number = self.next_file;
        self.next_file += 1;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = permissions(mode & 0o777 | 0o400);
        let mut file = rustix::fs::openat(&self.files, number.to_string(), flags, mode)?.into();
        fill(&mut file)?;
        rustix::fs::fchmod(&file, mode)?;
        rustix::fs::futimens(&file, &modified.into())?;
        self.push(path, Change::File(number))
    }

    fn finish(mut self) -> io::Result<()> {
        self.changes.flush()
    }
}

pub(super) fn permissions(mode: u32) -> Mode {
    Mode::from_bits_truncate(mode as rustix::fs::RawMode)
}

fn at_path(path: &[u8], error: &io::Error) -> io::Error {
    let path = super::excerpt(&String::from_utf8_lossy(path));
    io::Error::new(error.kind(), format!("{path:?}: {error}"))
}
