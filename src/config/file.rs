//! Reading the small text files that configure a run.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{FileType, Mode, OFlags};

use crate::error::{Error, Result};
use crate::memo::Stamp;

pub const LIMIT: u64 = 1 << 20;

/// A file's text, without a byte order mark.
pub struct Content {
    pub text: String,
    /// Absent where a later change might leave the stamp as it is.
    pub stamp: Option<Stamp>,
}

/// The stamp of whatever is at `path` now.
pub fn stamp(path: &Path) -> Option<Stamp> {
    rustix::fs::stat(path).ok().as_ref().map(Stamp::of)
}

/// Reads a file that the user chose, which may be a pipe. `None` if there is none.
pub fn read(path: &Path) -> Result<Option<Content>> {
    match File::open(path) {
        Ok(file) => content(file, LIMIT).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Reads a file that a project controls: it has to be a regular file inside `root`, wherever
/// symlinks lead. `root` is canonical. `None` if there is no such file.
pub fn read_inside(root: &Path, path: &Path) -> Result<Option<Content>> {
    read_inside_up_to(LIMIT, root, path)
}

/// The same with another limit, which is a whole number of MiB.
pub fn read_inside_up_to(limit: u64, root: &Path, path: &Path) -> Result<Option<Content>> {
    let real = match path.canonicalize() {
        Ok(real) => real,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let Ok(below) = real.strip_prefix(root) else {
        let cause = format!("it leads outside the project, {}", root.display());
        return Err(Error::new(cause).hint("replace it with a regular file"));
    };
    // A running tool may swap a folder for a link at any time, so none is followed from here on.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let mut opened: OwnedFd = rustix::fs::open(root, flags, Mode::empty())?;
    for name in below {
        opened = rustix::fs::openat(&opened, name, flags | OFlags::NOCTTY, Mode::empty())?;
    }
    if FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode) != FileType::RegularFile {
        return Err(Error::new("it is not a regular file"));
    }
    content(opened.into(), limit).map(Some)
}

fn content(file: File, limit: u64) -> Result<Content> {
    let read_at = SystemTime::now();
    let stat = rustix::fs::fstat(&file)?;
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let cause = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(Error::new(cause));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = line_at(&bytes, error.valid_up_to());
        Error::new(format!("line {line} is not UTF-8")).hint("save the file as UTF-8")
    })?;
    let stamp = Stamp::of(&stat);
    let is_regular = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
    Ok(Content {
        text: text.trim_start_matches('\u{feff}').to_owned(),
        stamp: (is_regular && stamp.is_settled(read_at)).then_some(stamp),
    })
}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    text[..offset.min(text.len())]
        .split(|&byte| byte == b'\n')
        .count()
}
