//! Reading a file that someone else may have put there: never a FIFO or a device, never much.

use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const LIMIT: u64 = 4 << 20;

/// `None` unless it is a readable regular file of at most 4 MiB.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    let (file, size) = open(path).filter(|&(_, size)| size <= LIMIT)?;
    first_bytes(file, size)
}

/// The start of a regular file of any size.
pub fn head(path: &Path, most: u64) -> Option<Vec<u8>> {
    let (file, size) = open(path)?;
    first_bytes(file, size.min(most))
}

fn open(path: &Path) -> Option<(File, u64)> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .ok()?;
    let size = file
        .metadata()
        .ok()
        .filter(|metadata| metadata.is_file())?
        .len();
    Some((file, size))
}

fn first_bytes(file: File, count: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count.try_into().ok()?);
    file.take(count).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
