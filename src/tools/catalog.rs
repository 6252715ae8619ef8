//! Every tool that boks knows, parsed in full. A warm start reads a [`super::Lookup`] instead.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Source;
use crate::config::entry::{Entry, Groups, Tools};
use crate::config::file::{self, Content};
use crate::config::mistake;
use crate::config::spec::ToolSpec;
use crate::config::user::{self, Config, Settings};
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::origin::{Origin, Sourced};

pub struct Catalog {
    pub settings: Settings,
    /// The index's groups, and over them the user's.
    pub groups: Groups,
    own: Tools,
    index: Tools,
    config_path: PathBuf,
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
        self.alias.first()?.value.alias.as_deref()
    }

    pub fn is_known(&self) -> bool {
        !(self.entries.is_empty() && self.alias.is_empty())
    }
}

impl Catalog {
    pub fn load(dirs: &Dirs) -> Result<Self> {
        let path = &dirs.config;
        let cannot_read = || format!("cannot read {}", path.display());
        let config_file = file::read(path).context(cannot_read)?;
        if config_file.is_none() && dirs.config_is_named {
            let missing =
                Error::new("there is no such file").hint("create it, or unset BOKS_CONFIG");
            return Err(missing).context(cannot_read);
        }
        let config = Config::parse(path, config_file.as_ref().map_or("", |file| &file.text))?;
        let index = Config::parse(Path::new("the built-in index"), include_str!("index.toml"))?;
        let catalog = Self {
            settings: config.settings(),
            groups: index.groups.into_iter().chain(config.groups).collect(),
            own: config.tools,
            index: index.tools,
            config_path: path.clone(),
            config_file,
        };
        for (name, entry) in &catalog.own {
            if let Err((key, cause)) = check(&entry.0) {
                return catalog.blame(&["tools", name, key], cause);
            }
        }
        Ok(catalog)
    }

    /// The names of all tools.
    pub fn names(&self) -> BTreeSet<&str> {
        self.own
            .keys()
            .chain(self.index.keys())
            .map(|name| &***name)
            .collect()
    }

    pub fn define(&self, name: &str) -> Result<Definition> {
        let target_of = |entries: &[Sourced<Entry>]| entries.first()?.value.alias.clone();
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

    fn entries(&self, name: &str) -> Vec<Sourced<Entry>> {
        let own = self.own.get(name).map(|entry| &entry.0);
        let stands_alone = own.is_some_and(|own| own.image.is_some() || own.alias.is_some());
        let indexed = self.index.get(name).filter(|_| !stands_alone);
        let indexed = indexed.map(|entry| Origin::Index.with(entry.0.clone()));
        indexed
            .into_iter()
            .chain(own.map(|own| Origin::Config.with(own.clone())))
            .collect()
    }

    fn blame<T>(&self, keys: &[&str], cause: Error) -> Result<T> {
        let line = self
            .config_file
            .as_ref()
            .and_then(|file| user::line_of(&file.text, keys));
        mistake::at(&self.config_path, line, cause)
    }
}

/// What the type of an entry cannot check, with the key at fault.
fn check(entry: &Entry) -> Result<(), (&'static str, Error)> {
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
