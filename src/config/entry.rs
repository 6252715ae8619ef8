//! What `boks.toml` or an index says about one tool.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::spec::{Package, Provider, ToolSpec};
use super::values::{
    CommandLine, DotfileEntry, FileName, HomePath, Parsed, Text, ToolName, VariableName,
    short_or_long,
};
use crate::grants::{Capability, Publish};

/// Lists that apply when the subcommand is their key.
pub type BySubcommand<T> = BTreeMap<String, Vec<T>>;

/// Entries by tool name.
pub type Tools = BTreeMap<Parsed<ToolName>, EntryOrImage>;

/// Members by group name.
pub type Groups = BTreeMap<Parsed<ToolName>, Vec<Parsed<ToolSpec>>>;

/// A tool. An entry with neither `image` nor `alias` adds to the index's entry of that name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Entry {
    /// The image that holds the tool, or `host`.
    pub image: Option<Text>,
    /// The program and its first arguments. The default is the image's own.
    pub command: Option<CommandLine>,
    /// Another tool that this one is a variant of.
    pub alias: Option<Parsed<ToolSpec>>,
    /// How a numeric `@VERSION` becomes a tag, such as `{version}-slim`.
    pub version_tag: Option<Text>,
    /// `PROVIDER:PACKAGE`s to install on the image.
    pub packages: Vec<Parsed<Package>>,
    /// The package manager for `TOOL:PACKAGE`.
    pub provider: Option<Parsed<Provider>>,
    /// What the tool may do, unless the command line says otherwise.
    pub capabilities: Option<Vec<Parsed<Capability>>>,
    /// Whether the tool is denied all sockets unless the run has a network grant.
    pub confined: Option<bool>,
    /// Files and folders of your home directory that the tool gets under its own.
    pub dotfiles: Vec<DotfileEntry>,
    /// Host variables to pass, by name or glob. A protected one needs its exact name.
    pub pass_env: Vec<Parsed<VariableName>>,
    /// Variables to set.
    pub env: BTreeMap<Parsed<VariableName>, Text>,
    /// Dotenv files whose values the tool gets. Later files win.
    pub dotenv: Vec<Text>,
    /// Folders under the tool's home that last between runs, separately for each project.
    pub caches: Vec<Parsed<HomePath>>,
    /// Names of files to show from the folders between the work directory and the project's root.
    pub ancestor_files: Vec<Parsed<FileName>>,
    /// Tools or groups to put on the tool's PATH.
    pub default_compose: Vec<Parsed<ToolSpec>>,
    /// Helpers and data that the tool needs when it is composed into another. `*` is a wildcard.
    pub compose_paths: Vec<Text>,
    /// Arguments to insert after a subcommand.
    pub args: BySubcommand<Text>,
    /// Ports to publish for a subcommand.
    pub ports: BySubcommand<Parsed<Publish>>,
    /// Hosts that the tool may connect to.
    pub allow_hosts: Vec<Text>,
}

/// Whether an entry's `env` looks as if it sets a secret, which must then stay out of the store.
pub fn may_hold_secret(env: &BTreeMap<Parsed<VariableName>, Text>) -> bool {
    let signs = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH"];
    env.iter().any(|(name, value)| {
        let name = name.to_uppercase();
        signs.iter().any(|sign| name.contains(sign))
            || (value.contains("://") && value.contains('@'))
    })
}

/// An [`Entry`], or just its image.
#[derive(Clone, Debug)]
pub struct EntryOrImage(pub Entry);

impl<'de> Deserialize<'de> for EntryOrImage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entry = short_or_long(deserializer, "an image or a table", |image| {
            Ok(Entry {
                image: Some(Parsed(image.to_owned())),
                ..Entry::default()
            })
        });
        entry.map(Self)
    }
}
