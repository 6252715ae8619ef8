//! Making boks's own files and folders, which only their owner may read.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// Also its parents. One that exists stays as it is.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// A reader finds the old content or the new, also after a power cut.
pub fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let draft = draft_of(file, content)?;
    draft.as_file().sync_data()?;
    draft.persist(file)?;
    Ok(())
}

/// The same without waiting for the disk, so a power cut can leave the file with holes.
pub fn replace_unsynced(file: &Path, content: &[u8]) -> io::Result<()> {
    draft_of(file, content)?.persist(file)?;
    Ok(())
}

fn draft_of(file: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let folder = file.parent().ok_or(io::ErrorKind::IsADirectory)?;
    create_folder(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft)
}
