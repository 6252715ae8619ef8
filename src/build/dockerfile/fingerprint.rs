//! Telling whether copied files have changed, without reading those that have not.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use super::source::{Form, Nature, Selection, Source};
use crate::build::hash;
use crate::error::{Context, Error, Result};
use crate::image::Digest;
use crate::memo::{Memo, Stamp};

/// A file as it was when it was listed.
pub struct Version {
    stamp: Stamp,
    is_settled: bool,
    /// Only for the context's files, once they are in a fingerprint.
    sum: Option<Digest>,
}

impl Version {
    /// `began` is a time before the stamp was taken.
    pub fn new(stamp: Stamp, began: SystemTime) -> Self {
        let (is_settled, sum) = (stamp.is_settled(began), None);
        Self {
            stamp,
            is_settled,
            sum,
        }
    }
}

impl Source {
    /// Covers names, modes and content, but no times, so that worktrees share their steps.
    /// `selections` are what `pattern` gave.
    pub fn fingerprint(&self, pattern: &str, selections: &mut [Selection]) -> Result<String> {
        let store = match &self.nature {
            Nature::Context { store } => store,
            Nature::Image(key) => return Ok(hash(&(key, pattern))),
            Nature::Archive => unreachable!("the archive's own file stands for it"),
        };
        let memo = Memo::new(
            store,
            "context",
            &(self.root.as_os_str().as_bytes(), pattern),
        );
        let known: HashMap<Stamp, Digest> = memo.read().unwrap_or_default();
        let (mut current, mut has_news) = (Vec::new(), false);
        let mut outline = Vec::new();
        for Selection { name, items } in selections {
            for item in items {
                let path = &item.path;
                let (kind, content) = match &mut item.form {
                    Form::Folder => (b'd', &[][..]),
                    Form::Symlink(target) => (b'l', target.as_os_str().as_bytes()),
                    Form::File(version) => {
                        let sum = match known.get(&version.stamp) {
                            Some(sum) => *sum,
                            None => {
                                has_news |= version.is_settled;
                                self.read(path, version, |file| Ok(sha256(file)?))?
                            }
                        };
                        current.extend(version.is_settled.then_some((version.stamp, sum)));
                        (b'f', version.sum.insert(sum).as_bytes())
                    }
                };
                // The mode of a folder that is named is not copied.
                let mode = if (item.depth, kind) == (0, b'd') {
                    0
                } else {
                    item.mode
                };
                let name = path.file_name().filter(|_| item.depth > 0).unwrap_or(name);
                let line = (item.depth, name.as_bytes(), kind, mode, content);
                outline = postcard::to_extend(&line, outline)?;
            }
        }
        if has_news {
            memo.write(&current);
        }
        Ok(Digest::of(&outline).hex())
    }

    /// Gives the file to `consume`, and fails unless it is still what the fingerprint says: the
    /// store would keep the wrong content under that name.
    pub fn read<T>(
        &self,
        path: &Path,
        version: &Version,
        consume: impl FnOnce(&mut File) -> Result<T>,
    ) -> Result<T> {
        let changed = || Error::new("it changed during the build").hint("try again");
        let read = || {
            let mut file = self.open_path(path)?;
            if !file.metadata()?.is_file() {
                return Err(changed());
            }
            let outcome = consume(&mut file)?;
            let is_same =
                version.is_settled && Stamp::of(&rustix::fs::fstat(&file)?) == version.stamp;
            match version.sum {
                Some(sum) if !is_same && sha256(&mut file)? != sum => Err(changed()),
                _ => Ok(outcome),
            }
        };
        read().context(|| format!("cannot copy {}", path.display()))
    }
}

/// Of the whole file, wherever its position is.
pub fn sha256(file: &mut File) -> io::Result<Digest> {
    file.rewind()?;
    Ok(Digest::of_stream(file)?.0)
}
