//! An image or the host, and what has been built on it so far.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Built;
use crate::image::{Image, View};
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, Root};
use crate::policy::Base;
use crate::store::{Key, Lease};

/// In an entry, a whole root.
pub(super) const ROOT: &str = "root";
/// In an entry, a folder that is mounted on another's root.
pub(super) const FOLDER: &str = "folder";

pub struct Stage {
    pub base: Base,
    /// The same whenever the same was asked of the same image.
    pub name: String,
    /// The entries that it is made of. They change when one is built again.
    pub parts: Vec<Key>,
    /// The one that has the root. The host has none.
    pub root_part: Option<Key>,
    pub leases: Vec<Lease>,
}

impl Stage {
    /// The caller keeps `image`, and with it the lease.
    pub fn of(image: &Image) -> Self {
        let mut stage = Self {
            base: Base::new(Root::Image(image.root.clone())),
            name: image.digest.to_string(),
            parts: vec![image.key()],
            root_part: Some(image.key()),
            leases: Vec::new(),
        };
        for (name, value) in image.config.variables() {
            stage.set_env(name, value, Origin::Image);
        }
        stage
    }

    /// `name` stands in for a digest: it covers as much of the host as a build depends on.
    pub fn of_host(name: String) -> Self {
        Self {
            base: Base::new(Root::Empty),
            name,
            parts: Vec::new(),
            root_part: None,
            leases: Vec::new(),
        }
    }

    /// Takes in an entry that has a whole root.
    pub fn replace_root(&mut self, built: Built) {
        self.base.root = Root::Image(built.path.join(ROOT));
        self.root_part = Some(built.key.clone());
        self.keep(built);
    }

    /// Takes in an entry that has one folder, which goes to `target`.
    pub fn mount(&mut self, built: Built, target: &Path, origin: Origin, purpose: &'static str) {
        let content = Content::Host {
            path: built.folder(),
            kind: Kind::Folder,
            access: Access::Read,
        };
        self.base.mounts.set(target, content, origin, purpose);
        self.keep(built);
    }

    fn keep(&mut self, built: Built) {
        self.name = built.name;
        self.parts.push(built.key);
        self.leases.push(built.lease);
    }

    /// Its root, without what is mounted on that.
    pub fn view(&self) -> View {
        View::new(self.base.root.tree().unwrap_or("/".as_ref()))
    }

    pub fn env(&self, name: &str) -> Option<&OsStr> {
        let mut variables = self.base.env.iter().rev().map(|variable| &variable.value);
        Some(&variables.find(|variable| variable.0 == name)?.1)
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>, origin: Origin) {
        self.base.env.push(origin.with((name.into(), value.into())));
    }
}
