//! What one name means, memoised, so that a start costs the same however many tools there are.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Catalog, Definition, index};
use crate::config::entry;
use crate::config::file;
use crate::config::user::Settings;
use crate::dirs::Dirs;
use crate::error::Result;
use crate::memo::{Memo, Stamp};
use crate::ui;

/// Changes whenever the meaning of any name may: the stamps of the config and of the index's copy,
/// each `None` if there is no such file.
pub type CatalogVersion = [Option<Stamp>; 2];

#[derive(Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub settings: Settings,
    /// Their names.
    pub groups: BTreeSet<String>,
    pub definition: Definition,
    /// `None` while a file is too new to have one.
    pub version: Option<CatalogVersion>,
    index_due: Option<SystemTime>,
}

/// The settings alone.
pub fn settings(dirs: &Dirs) -> Result<Settings> {
    Ok(lookup(dirs, None, true)?.settings)
}

/// The settings, and the definition of the tool called `name` if one is given. Unless `offline`,
/// this fetches the index at `index_url` when the answer depends on it and its copy is stale.
pub fn lookup(dirs: &Dirs, name: Option<&str>, offline: bool) -> Result<Lookup> {
    let must_fetch =
        |due: Option<SystemTime>| !offline && due.is_some_and(|due| due <= SystemTime::now());
    let key = (
        dirs.config.as_os_str().as_bytes(),
        dirs.config_is_named,
        name,
    );
    let memo = Memo::new(&dirs.store, "tool", &key);
    if let Some(known) = memo.read::<Lookup>()
        && let Some([config, index]) = known.version
        && config == file::stamp(&dirs.config)
        && (known.settings.index_url.is_none()
            || index == file::stamp(&index::copy_path(&dirs.store)))
        && !must_fetch(known.index_due)
    {
        return Ok(known);
    }

    let mut catalog = Catalog::load(dirs)?;
    let index_due = name.and_then(|name| catalog.index_due(name));
    if must_fetch(index_due)
        && let Err(error) = catalog.fetch_index()
    {
        match catalog.remote {
            Some(_) => ui::detail(format_args!("{error}; using the stored copy")),
            None => ui::notice(format_args!("{error}; using the built-in index alone")),
        }
    }
    if catalog.settings.index_url.is_some() && catalog.remote.is_none() {
        // A name that only the missing index knows must not go to whoever has it in public.
        catalog.settings.fallback_registry = None;
    }
    let stamps = [
        catalog.config_file.as_ref().map(|file| file.stamp),
        catalog.remote.as_ref().map(|copy| copy.stamp),
    ];
    let found = Lookup {
        definition: name
            .map(|name| catalog.define(name))
            .transpose()?
            .unwrap_or_default(),
        groups: catalog
            .groups()
            .keys()
            .map(|name| name.to_string())
            .collect(),
        version: (!stamps.contains(&Some(None))).then(|| stamps.map(Option::flatten)),
        settings: catalog.settings,
        index_due,
    };
    if found.version.is_some() && !found.may_hold_secret() {
        memo.write(&found);
    }
    Ok(found)
}

impl Lookup {
    fn may_hold_secret(&self) -> bool {
        let mut entries = self.definition.entries.iter().chain(&self.definition.alias);
        entries.any(|entry| entry::may_hold_secret(&entry.value.env))
            || self
                .settings
                .index_url
                .as_ref()
                .is_some_and(|url| url.contains(['@', '?']))
    }
}
