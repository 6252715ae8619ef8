//! What a run asks to have installed, and the hash of that.

use std::fmt::{self, Display};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};

use super::listing::Listing;
use crate::build::{Builder, hash};
use crate::config::file;
use crate::config::spec::Provider;
use crate::error::Result;
use crate::memo::{Memo, Stamp};
use crate::origin::Origin;

/// Packages for one image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Its reference, or `host`.
    pub image: String,
    /// In the order of installation.
    pub wanted: Vec<Wanted>,
}

/// What one provider is to install.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub provider: Provider,
    pub names: Vec<String>,
    pub files: Vec<ListFile>,
    /// For pip, the interpreter that the tool runs, if that is not `python3`.
    pub python: Option<String>,
    /// The strongest of its parts'.
    pub origin: Origin,
}

/// A file that lists packages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListFile {
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    /// Where a relative `path` starts.
    #[serde(serialize_with = "as_text")]
    pub cwd: PathBuf,
}

/// A path that this mangles is not found again, which costs one more resolution at worst.
fn as_text<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

impl Order {
    pub fn new(image: String) -> Self {
        let wanted = Vec::new();
        Self { image, wanted }
    }

    /// The part for `provider`. System packages come first, since the others may compile with them.
    pub fn part(&mut self, provider: Provider, origin: Origin) -> &mut Wanted {
        let rank = |provider| (super::provider::folder(provider).is_some(), provider);
        let found = (self.wanted).binary_search_by_key(&rank(provider), |part| rank(part.provider));
        let place = found.unwrap_or_else(|place| {
            let part = Wanted {
                provider,
                names: Vec::new(),
                files: Vec::new(),
                python: None,
                origin,
            };
            self.wanted.insert(place, part);
            place
        });
        let part = &mut self.wanted[place];
        part.origin = part.origin.max(origin);
        part
    }

    /// The same with no password in any address, fit to be written down.
    pub fn without_logins(&self) -> Self {
        let mut order = self.clone();
        for name in order.wanted.iter_mut().flat_map(|part| &mut part.names) {
            *name = without_login(name);
        }
        order
    }
}

pub fn without_login(name: &str) -> String {
    let split = || {
        let (scheme, rest) = name.split_once("://")?;
        let authority = rest.split('/').next()?;
        Some(format!("{scheme}://{}", &rest[authority.rfind('@')? + 1..]))
    };
    split().unwrap_or_else(|| name.into())
}

#[derive(Serialize, Deserialize)]
struct Known {
    stamps: Vec<(Vec<u8>, Option<Stamp>)>,
    hash: String,
}

impl Wanted {
    /// The hash of what is asked for. A file that has not changed is not read again.
    pub fn hash(&self, builder: &Builder) -> Result<String> {
        if self.files.is_empty() {
            return Ok(self.hash_with(&Listing::default().hash()));
        }
        let paths = self.files.iter().flat_map(|file| [&file.path, &file.cwd]);
        let paths: Vec<_> = paths.map(|path| path.as_os_str().as_bytes()).collect();
        let memo = Memo::new(&builder.dirs.store, "packages", &(self.provider, paths));
        let holds = |(path, stamp): &(Vec<u8>, Option<Stamp>)| {
            *stamp == file::stamp(std::ffi::OsStr::from_bytes(path).as_ref())
        };
        if let Some(known) = memo.read::<Known>().filter(|k| k.stamps.iter().all(holds)) {
            return Ok(self.hash_with(&known.hash));
        }
        let listing = Listing::of_files(self, builder)?;
        let hash = listing.hash();
        if let Some(stamps) = listing.stamps() {
            let stamps = stamps.into_iter();
            let stamps = stamps.map(|(path, stamp)| (path.into_os_string().into_vec(), stamp));
            let (stamps, hash) = (stamps.collect(), hash.clone());
            memo.write(&Known { stamps, hash });
        }
        Ok(self.hash_with(&hash))
    }

    /// All that is to be installed as the files stand now, and its hash.
    pub fn read(&self, builder: &Builder) -> Result<(Listing, String)> {
        let mut listing = Listing::of_files(self, builder)?;
        let hash = self.hash_with(&listing.hash());
        for name in &self.names {
            listing.add_name(self.provider, name)?;
        }
        Ok((listing, hash))
    }

    fn hash_with(&self, of_files: &str) -> String {
        let names: std::collections::BTreeSet<_> = self.names.iter().collect();
        hash(&(self.provider, names, &self.python, of_files))
    }
}

impl Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names.iter().map(|name| without_login(name));
        let files = self.files.iter();
        let files = files.map(|file| file.cwd.join(&file.path).display().to_string());
        let all: Vec<_> = names.chain(files).collect();
        write!(f, "{}:{}", self.provider, all.join(","))
    }
}
