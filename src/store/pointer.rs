//! Names that lead to an entry and may move, such as tags.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{DRAFTS, Key, Lock, POINTERS, Store, encode};
use crate::error::Result;

/// `state` is the owner's to define, and comes last so that others can read it as `()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pointer<T> {
    pub name: String,
    /// It may have been pruned.
    pub target: Key,
    pub state: T,
}

impl Store {
    pub fn pointer<T: DeserializeOwned>(&self, name: &str) -> Option<Pointer<T>> {
        read(&self.layout.join(POINTERS).join(file_name(name)))
    }

    /// Replaces the pointer in one step. Its writer holds [`Store::lock_pointer`].
    pub fn set_pointer(&self, pointer: &Pointer<impl Serialize>) -> Result<()> {
        let write = || -> io::Result<()> {
            let name = file_name(&pointer.name);
            let mut draft =
                tempfile::NamedTempFile::with_prefix_in(format!("{name}."), self.folder(DRAFTS)?)?;
            draft.write_all(&encode(pointer))?;
            draft.as_file().sync_data()?;
            draft.persist(self.folder(POINTERS)?.join(name))?;
            Ok(())
        };
        write().map_err(|error| self.write_error(error))
    }

    /// Like [`Store::lock`], for the pointer of this name.
    pub fn lock_pointer(&self, name: &str, activity: impl Display) -> Result<Lock> {
        self.lock(&file_name(name), activity)
    }

    pub fn try_lock_pointer(&self, name: &str) -> Result<Option<Lock>> {
        self.try_lock(&file_name(name))
    }
}

pub(super) fn read<T: DeserializeOwned>(file: &Path) -> Option<Pointer<T>> {
    postcard::from_bytes(&fs::read(file).ok()?).ok()
}

/// Machines of several architectures may share one home, and a tag differs for each.
fn file_name(name: &str) -> String {
    let hash = hex::encode(Sha256::digest(name));
    format!("{}-{hash}", std::env::consts::ARCH)
}
