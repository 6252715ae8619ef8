//! Finding what was built, or building it once.
//!
//! A name such as `boks-env-HASH` is a pointer, and each build of it an entry of its own. So a
//! second build can fail without harm, and can succeed while the first is in use.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::backend::Backend;
use crate::dirs::Dirs;
use crate::error::Result;
use crate::grants::Protection;
use crate::store::{self, About, Key, Kind, Lease, Pointer, Store};
use crate::sys;

pub struct Builder<'a> {
    pub store: Store,
    pub dirs: &'a Dirs,
    pub backend: &'a Backend,
    pub protection: &'a Protection,
    /// The signal with which the user ended a step.
    pub(super) interrupted: Cell<Option<i32>>,
}

/// What is to be found or built.
pub struct Product {
    pub kind: Kind,
    /// Holds a [`hash`] of all that decides the content.
    pub name: String,
    /// The entries that it is built on. A build on others does not count.
    pub parents: Vec<Key>,
}

/// A build, which pruning spares until its lease is dropped.
pub struct Built {
    pub name: String,
    pub key: Key,
    /// The entry's folder, free of symlinks.
    pub path: PathBuf,
    pub time: SystemTime,
    pub(super) lease: Lease,
}

impl Built {
    /// What a step that fills a folder left there.
    pub fn folder(&self) -> PathBuf {
        self.path.join(super::stage::FOLDER)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    parents: Vec<Key>,
    time: SystemTime,
}

/// 128 bits of SHA-256, in hexadecimal.
pub fn hash(value: &impl Serialize) -> String {
    let bytes = postcard::to_stdvec(value).expect("only plain data is hashed, with paths as bytes");
    hex::encode(&Sha256::digest(bytes)[..16])
}

impl<'a> Builder<'a> {
    pub fn new(dirs: &'a Dirs, backend: &'a Backend, protection: &'a Protection) -> Result<Self> {
        Ok(Self {
            store: Store::open(&dirs.store)?,
            dirs,
            backend,
            protection,
            interrupted: Cell::new(None),
        })
    }

    pub fn find(&self, product: &Product) -> Option<Built> {
        let key = self.store.pointer::<()>(&product.name)?.target;
        let (lease, record) = self.store.lease::<Record>(&key)?;
        (record.parents == product.parents).then_some(Built {
            name: product.name.clone(),
            key,
            path: lease.path().canonicalize().ok()?,
            time: record.time,
            lease,
        })
    }

    /// The product as it was built at or after `since`, or else as `make` builds it now, in the
    /// empty folder that it is given. Of several processes that want it, one builds.
    pub fn obtain(
        &self,
        product: &Product,
        description: &str,
        since: Option<SystemTime>,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Built> {
        let find = || self.find(product).filter(|built| Some(built.time) >= since);
        if let Some(built) = find() {
            return Ok(built);
        }
        let activity = format!("building {description}");
        let lock = self.store.lock_pointer(&product.name, &activity)?;
        let outcome = find().map_or_else(|| self.build(product, description, make), Ok);
        drop(lock);
        if let Some(signal) = self.interrupted.get() {
            // The draft is gone by now, and a shell's loop stops only for a death by the signal.
            sys::entry::die_of(signal);
        }
        outcome
    }

    fn build(
        &self,
        product: &Product,
        description: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Built> {
        let record = Record {
            parents: product.parents.clone(),
            time: SystemTime::now(),
        };
        let key = Key {
            kind: product.kind,
            name: hash(&(&product.name, &record)),
        };
        let fill = |draft: store::Draft| {
            make(&draft.path().canonicalize()?)?;
            let about = About {
                origin: description.into(),
                size: store::unshared_bytes(draft.path()),
                needs: record.parents.clone(),
            };
            draft.publish(&record, &about)
        };
        let lease = self.store.find_or_build(&key, "building", || None, fill)?;
        let replaced = self.store.pointer::<()>(&product.name);
        self.store.set_pointer(&Pointer {
            name: product.name.clone(),
            target: key.clone(),
            state: (),
        })?;
        if let Some(replaced) = replaced {
            // If it is in use or resists, pruning gets it later.
            let _ = self.store.remove(&replaced.target);
        }
        Ok(Built {
            name: product.name.clone(),
            key,
            path: lease.path().canonicalize()?,
            time: record.time,
            lease,
        })
    }
}
