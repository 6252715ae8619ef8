//! Every tool that boks knows, parsed in full. A warm start reads a [`super::Lookup`] instead.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Source;
use super::index::{self, Index, Remote};
use crate::config::entry::{Entry, Groups};
use crate::config::file::Content;
use crate::config::spec::ToolSpec;
use crate::config::user::{Config, Settings};
use crate::config::{mistake, toml};
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::origin::{Origin, Sourced};

pub struct Catalog<'a> {
    pub settings: Settings,
    dirs: &'a Dirs,
    own: Index,
    built_in: Index,
    pub(super) remote: Option<index::Copy>,
    pub(super) config_file: Option<Content>,
}

/// The entries that make up a tool, each list lowest precedence first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definition {
    /// Those of the tool itself or, for an alias, of its target. Empty if it is unknown.
    pub entries: Vec<Sourced<Entry>>,
    /// Those of the alias, if the name is one.
    pub alias: Vec<Sourced<Entry>>,
}

impl Definition {
    /// The tool that this one is an alias of.
    pub fn target(&self) -> Option<&ToolSpec> {
        target_of(&self.alias)
    }

    pub fn is_known(&self) -> bool {
        !(self.entries.is_empty() && self.alias.is_empty())
    }
}

fn target_of(entries: &[Sourced<Entry>]) -> Option<&ToolSpec> {
    entries.first()?.value.alias.as_deref()
}

impl<'a> Catalog<'a> {
    /// Makes no request: of the index at `index_url`, this has what the store has.
    pub fn load(dirs: &'a Dirs) -> Result<Self> {
        let (config, config_file) = Config::load(dirs)?;
        let mut catalog = Self {
            settings: config.settings(),
            dirs,
            own: Index {
                tools: config.tools,
                groups: config.groups,
            },
            built_in: Index::built_in()?,
            remote: None,
            config_file,
        };
        catalog.remote = catalog.remote_index().and_then(|remote| remote.copy());
        for (name, entry) in &catalog.own.tools {
            if let Err((key, cause)) = check(&entry.0) {
                return catalog.blame(&["tools", name, key], cause);
            }
        }
        Ok(catalog)
    }

    /// Fetches the index at `index_url` now, if there is one.
    pub fn fetch_index(&mut self) -> Result<()> {
        if let Some(remote) = self.remote_index() {
            self.remote = Some(index::Copy {
                index: remote.fetch()?,
                stamp: None,
                due: None,
            });
        }
        Ok(())
    }

    /// When the index at `index_url` has to be fetched before `name` is looked up.
    pub(super) fn index_due(&self, name: &str) -> Option<SystemTime> {
        let own = |name: &str| self.own.tools.get(name).map(|entry| &entry.0);
        let target = own(name).and_then(|entry| entry.alias.as_ref());
        if own(target.map_or(name, |target| &target.name))
            .is_some_and(|entry| entry.image.is_some())
        {
            return None;
        }
        self.settings.index_url.as_ref()?;
        self.remote
            .as_ref()
            .map_or(Some(SystemTime::UNIX_EPOCH), |copy| copy.due)
    }

    fn remote_index(&self) -> Option<Remote<'_>> {
        Some(Remote {
            url: self.settings.index_url.as_ref()?,
            store: &self.dirs.store,
            freshness: self.settings.images.freshness,
        })
    }

    /// Lowest precedence first.
    fn indexes(&self) -> impl DoubleEndedIterator<Item = &Index> {
        [&self.built_in]
            .into_iter()
            .chain(self.remote.as_ref().map(|copy| &copy.index))
    }

    /// The names of all tools.
    pub fn names(&self) -> BTreeSet<&str> {
        let tools = self
            .indexes()
            .chain([&self.own])
            .flat_map(|index| index.tools.keys());
        tools.map(|name| &***name).collect()
    }

    /// The indexes' groups, and over them the user's.
    pub fn groups(&self) -> Groups {
        self.indexes()
            .chain([&self.own])
            .flat_map(|index| index.groups.clone())
            .collect()
    }

    pub fn define(&self, name: &str) -> Result<Definition> {
        let own = self.entries(name);
        let Some(target) = target_of(&own) else {
            return Ok(Definition {
                entries: own,
                alias: Vec::new(),
            });
        };
        let entries = self.entries(&target.name);
        if let Some(next) = target_of(&entries) {
            let cause = alias_of_alias(name, &target.name, &next.name);
            return self.blame(&["tools", name, "alias"], cause);
        }
        Ok(Definition {
            entries,
            alias: own,
        })
    }

    /// The entries of that name, down to the first that says what the tool is.
    fn entries(&self, name: &str) -> Vec<Sourced<Entry>> {
        let indexes = self.indexes().rev().map(|index| (Origin::Index, index));
        let mut entries = Vec::new();
        for (origin, index) in [(Origin::Config, &self.own)].into_iter().chain(indexes) {
            if let Some(entry) = index.tools.get(name).map(|entry| &entry.0) {
                entries.insert(0, origin.with(entry.clone()));
                if entry.image.is_some() || entry.alias.is_some() {
                    break;
                }
            }
        }
        entries
    }

    fn blame<T>(&self, keys: &[&str], cause: Error) -> Result<T> {
        let line = self
            .config_file
            .as_ref()
            .and_then(|file| toml::line_of(&file.text, keys));
        mistake::at(&self.dirs.config, line, cause)
    }
}

/// What the type of an entry cannot check, with the key at fault.
pub(super) fn check(entry: &Entry) -> Result<(), (&'static str, Error)> {
    if let Some(image) = &entry.image {
        image.parse::<Source>().map_err(|cause| ("image", cause))?;
        if entry.alias.is_some() {
            return Err((
                "alias",
                Error::new("a tool has an `image` or an `alias`, not both"),
            ));
        }
    }
    if entry
        .version_tag
        .as_ref()
        .is_some_and(|tag| !tag.contains("{version}"))
    {
        return Err((
            "version_tag",
            Error::new("`version_tag` has no `{version}` in it"),
        ));
    }
    Ok(())
}

pub fn alias_of_alias(name: &str, target: &str, next: &str) -> Error {
    let error = Error::new(format!(
        "`{name}` is an alias of `{target}`, which is itself an alias"
    ));
    if target == next {
        error.hint(format!(
            "to add to the index's `{target}`, leave `alias` out"
        ))
    } else {
        error.hint(format!("make it an alias of `{next}`"))
    }
}
