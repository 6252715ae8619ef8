//! What the store holds.

use std::collections::BTreeMap;
use std::fs;
use std::time::SystemTime;

use super::entry::{ABOUT, RECORD};
use super::{About, Key, Kind, POINTERS, Store, names_in, pointer};

#[derive(Clone, Debug)]
pub struct Listing {
    pub key: Key,
    pub about: About,
    /// The pointers that lead to it, sorted.
    pub names: Vec<String>,
    pub last_used: SystemTime,
}

impl Store {
    /// The whole entries of one kind, sorted by origin. Looking does not count as a use.
    pub fn list(&self, kind: Kind) -> Vec<Listing> {
        let mut names = BTreeMap::<Key, Vec<String>>::new();
        let pointers = self.layout.join(POINTERS);
        for file in names_in(&pointers) {
            if let Some(pointer) = pointer::read::<()>(&pointers.join(file)) {
                names.entry(pointer.target).or_default().push(pointer.name);
            }
        }
        let listing = |key: Key| {
            let mut names = names.remove(&key).unwrap_or_default();
            names.sort();
            Some(Listing {
                about: self.about(&key)?,
                last_used: self.last_used(&key)?,
                names,
                key,
            })
        };
        let mut listings: Vec<_> = self.keys(kind).filter_map(listing).collect();
        listings.sort_by(|a, b| (&a.about.origin, &a.key).cmp(&(&b.about.origin, &b.key)));
        listings
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.last_used(key).is_some()
    }

    pub(super) fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> + use<> {
        names_in(&self.layout.join(kind.folder())).map(move |name| Key { kind, name })
    }

    pub fn about(&self, key: &Key) -> Option<About> {
        postcard::from_bytes(&fs::read(self.path(key).join(ABOUT)).ok()?).ok()
    }

    pub(super) fn last_used(&self, key: &Key) -> Option<SystemTime> {
        self.path(key).join(RECORD).metadata().ok()?.modified().ok()
    }
}
