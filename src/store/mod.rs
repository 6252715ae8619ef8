//! Content-addressed storage that survives races, kills and power cuts. `docs/store.md` has the
//! layout.
//!
//! An *entry* is a folder that never changes once it has its name. It is built as a [`Draft`]
//! under a [`Lock`], synced, and published by rename. Whoever uses it holds a [`Lease`], which
//! pruning respects. A [`Pointer`] gives an entry a name that may move, such as a tag.

mod entry;
mod inventory;
mod lock;
mod pointer;
mod prune;
mod removal;

use std::fmt::{self, Display};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use entry::{About, Draft, Lease};
pub use inventory::Listing;
pub use lock::Lock;
pub use pointer::Pointer;
pub use prune::Pruned;
pub use removal::{remove_tree, unshared_bytes};

use crate::error::{Context, Error, Result};
use crate::own_files;

/// Changes whenever an older boks would misread the layout or a record.
const LAYOUT: &str = "v1";
const DRAFTS: &str = "drafts";
const LOCKS: &str = "locks";
const POINTERS: &str = "names";

/// The store's folder of tools' caches. A cache counts as used when its own folder is touched.
pub const CACHES: &str = "caches";

const CACHEDIR_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n\
    # This is the store of boks. It is safe to delete.\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Layer,
    Image,
    /// A cached build step: a package environment, or a step of a Dockerfile, on a base image.
    Step,
    /// Tools made to run on another image.
    Composition,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Layer, Self::Image, Self::Step, Self::Composition];

    fn folder(self) -> &'static str {
        match self {
            Self::Layer => "layers",
            Self::Image => "images",
            Self::Step => "steps",
            Self::Composition => "compositions",
        }
    }
}

/// Which entry. The name is a hash, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub kind: Kind,
    pub name: String,
}

impl Key {
    /// The inverse of `Display`.
    pub fn parse(text: &str) -> Option<Self> {
        let (folder, name) = text.split_once('-')?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.folder() == folder)?;
        let name = name.into();
        Some(Self { kind, name })
    }

    /// The entry, or the draft of one, that has `part` right in its folder.
    pub fn holding(part: &Path) -> Option<Self> {
        let mut above = part.iter().rev().skip(1).map(|name| name.to_str());
        match (above.next()??, above.next()??, above.next()??) {
            (draft, DRAFTS, LAYOUT) => Self::parse(draft.split('.').next()?),
            (name, folder, LAYOUT) => Self::parse(&format!("{folder}-{name}")),
            _ => None,
        }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.kind.folder(), self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
    layout: PathBuf,
}

impl Store {
    /// Touches nothing: the folders are made by the first write.
    pub fn open(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root).context(|| "cannot find the store")?;
        Ok(Self {
            layout: root.join(LAYOUT),
            root,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, key: &Key) -> PathBuf {
        self.layout.join(key.kind.folder()).join(&key.name)
    }

    /// A folder of the layout, made if it is missing.
    fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.layout.join(name);
        if !folder.is_dir() {
            own_files::create_folder(&folder)?;
            fs::write(self.root.join("CACHEDIR.TAG"), CACHEDIR_TAG)?;
        }
        Ok(folder)
    }

    fn write_error(&self, error: io::Error) -> Error {
        let root = self.root.display();
        Error::new(format!("cannot write to the store at {root}: {error}")).hint(
            if is_full(&error) {
                FULL_HINT
            } else {
                "set BOKS_CACHE_DIR to a folder that you can write"
            },
        )
    }
}

const FULL_HINT: &str =
    "free some space (`boks --prune 0s`), or set BOKS_CACHE_DIR to another disk";

fn is_full(error: &io::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

/// An error met while filling a draft, with advice if the disk is the cause.
pub fn draft_error(error: io::Error) -> Error {
    if is_full(&error) {
        Error::from(error).hint(FULL_HINT)
    } else {
        error.into()
    }
}

/// The names in a folder. One that cannot be read has none, and ours are all UTF-8.
fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("records hold plain data")
}
