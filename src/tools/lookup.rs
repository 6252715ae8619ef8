//! What one name means, memoised, so that a start costs the same however many tools there are.

use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::{Catalog, Definition};
use crate::config::entry::{self, Groups};
use crate::config::file;
use crate::config::user::Settings;
use crate::dirs::Dirs;
use crate::error::Result;
use crate::memo::{Memo, Stamp};

#[derive(Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub settings: Settings,
    pub groups: Groups,
    pub definition: Definition,
    /// Of `boks.toml`, if there is one.
    config_stamp: Option<Stamp>,
}

/// The settings, and the definition of the tool called `name` if one is given.
pub fn lookup(dirs: &Dirs, name: Option<&str>) -> Result<Lookup> {
    let key = (
        dirs.config.as_os_str().as_bytes(),
        dirs.config_is_named,
        name,
    );
    let memo = Memo::new(&dirs.store, "tool", &key);
    if let Some(known) = memo.read::<Lookup>()
        && known.config_stamp == file::stamp(&dirs.config)
    {
        return Ok(known);
    }
    let catalog = Catalog::load(dirs)?;
    let definition = name.map(|name| catalog.define(name)).transpose()?;
    let stamp = catalog.config_file.map(|file| file.stamp);
    let found = Lookup {
        settings: catalog.settings,
        groups: catalog.groups,
        definition: definition.unwrap_or_default(),
        config_stamp: stamp.flatten(),
    };
    let mut entries = found
        .definition
        .entries
        .iter()
        .chain(&found.definition.alias);
    if stamp != Some(None) && !entries.any(|entry| entry::may_hold_secret(&entry.value.env)) {
        memo.write(&found);
    }
    Ok(found)
}
