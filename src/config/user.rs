//! `boks.toml`: the user's own settings.

use std::collections::BTreeMap;
use std::mem;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::entry::{Entry, Groups, Tools};
use super::values::{Parsed, Text, VariableName};
use super::{file, images, mistake};
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::grants::{Capability, Protection};

/// The user's settings for boks.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "boks.toml"))]
pub struct Config {
    /// Settings for every tool.
    pub global: Global,
    /// Tools by name. These come before the index.
    pub tools: Tools,
    /// Lists of tools to compose together.
    pub groups: Groups,
    /// Lists of hosts, for `--allow-host @NAME`.
    pub presets: BTreeMap<String, Vec<String>>,
    /// Settings by registry name.
    pub registries: BTreeMap<String, Registry>,
    /// Defaults for agent worktrees.
    pub worktrees: super::worktrees::Worktrees,
    /// Coding agents by name.
    pub harnesses: BTreeMap<String, super::worktrees::Harness>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Global {
    /// Host variables to pass to every tool, by name or glob. Protected ones never pass this way.
    pass_env: Vec<Parsed<VariableName>>,
    /// Capabilities of every tool.
    capabilities: Vec<Parsed<Capability>>,
    /// More variables to withhold; `!NAME` removes a built-in entry.
    protected_env_vars: Vec<Text>,
    /// More paths to deny; `!PATH` removes a built-in entry.
    protected_dotfiles: Vec<Text>,
    /// More names of project files that read as empty; `!NAME` removes a built-in entry.
    protected_project_files: Vec<Text>,
    /// How many folders below the work directory protected files are looked for. The default is 4.
    protected_scan_depth: Option<Parsed<Depth>>,
    /// Whether a sandbox that holds git gets your git config. The default is true.
    mount_git_config: Option<bool>,
    /// Whether package builds get the credentials of your package mirrors. The default is false.
    mirror_credentials: bool,
    /// How long a tag is trusted: a duration such as `7d` (the default) or `0s`, or `never`.
    freshness: Option<Parsed<Freshness>>,
    /// The most that an image may unpack to. The default is `100 GiB`.
    max_image_size: Option<Parsed<Size>>,
    /// Where to guess that an unknown tool is. The default is `boks.sh`; empty turns it off.
    fallback_registry: Option<Text>,
    /// An index of tools that comes before the built-in one.
    index_url: Option<Text>,
    /// Where shims go. The default is `~/.local/share/boks/bin`.
    shim_dir: Option<Text>,
    /// What enforces the sandbox.
    backend: Backend,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Backend {
    #[default]
    Auto,
    Native,
    Podman,
    Docker,
    Landlock,
}

impl std::str::FromStr for Backend {
    type Err = crate::error::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name);
        Ok(Self::deserialize(name)?)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Registry {
    /// Tried in order, before the registry itself.
    mirrors: Vec<String>,
    /// Whether plain HTTP or an unverified certificate is acceptable.
    insecure: bool,
}

#[derive(Debug)]
pub struct Freshness(Option<Duration>);

impl FromStr for Freshness {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match humantime::parse_duration(text) {
            Ok(duration) => Ok(Self(Some(duration))),
            Err(_) if text == "never" => Ok(Self(None)),
            Err(_) => Err(Error::new(format!(
                "`{text}` is not a duration, such as \"7d\", \"12h\" or \"0s\", or \"never\""
            ))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Depth(u8);

impl FromStr for Depth {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |_| Error::new(format!("`{text}` is not a number from 0 to 255"));
        text.parse().map(Self).map_err(invalid)
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Size(u64);

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |_| Error::new(format!("`{text}` is not a size, such as \"100 GiB\""));
        text.parse()
            .map(|size: bytesize::ByteSize| Self(size.as_u64()))
            .map_err(invalid)
    }
}

/// All of `boks.toml` that is not about one tool, with defaults filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub pass_env: Vec<String>,
    pub capabilities: Vec<Capability>,
    pub protection: Protection,
    pub mount_git_config: bool,
    pub images: images::Settings,
    pub fallback_registry: Option<String>,
    pub index_url: Option<String>,
    /// As written. A relative path starts at the folder of `boks.toml`.
    shim_dir: Option<PathBuf>,
    pub backend: Backend,
    pub presets: BTreeMap<String, Vec<String>>,
}

impl Settings {
    pub fn shim_dir(&self, dirs: &Dirs) -> Result<PathBuf> {
        match &self.shim_dir {
            Some(folder) => Ok(dirs.config.with_file_name("").join(dirs.expand(folder)?)),
            None => Ok(dirs.data.join("bin")),
        }
    }
}

impl Config {
    /// `file` is only for naming in errors.
    pub fn parse(file: &Path, text: &str) -> Result<Self> {
        let parsed = tree(text).and_then(|tree| Self::deserialize(toml::Deserializer::from(tree)));
        parsed.or_else(|error| {
            let line = error
                .span()
                .map(|span| file::line_at(text.as_bytes(), span.start));
            let mut cause = mistake::from_serde(error.message());
            if error.message().contains("dotted key") {
                cause = cause.hint("put a name that holds a dot in quotes");
            }
            mistake::at(file, line, cause)
        })
    }

    pub fn settings(&self) -> Settings {
        let global = &self.global;
        let strings = |list: &[Text]| list.iter().map(|text| text.0.clone()).collect();
        let text = |text: &Option<Text>| text.as_ref().map(|text| text.0.clone());
        let defaults = images::Settings::default();
        let registries = self.registries.iter().map(|(name, registry)| {
            let (mirrors, insecure) = (registry.mirrors.clone(), registry.insecure);
            (name.clone(), images::Registry { mirrors, insecure })
        });
        Settings {
            pass_env: global
                .pass_env
                .iter()
                .map(|name| name.to_string())
                .collect(),
            capabilities: global.capabilities.iter().map(|cap| cap.0).collect(),
            protection: Protection {
                env_vars: strings(&global.protected_env_vars),
                dotfiles: strings(&global.protected_dotfiles),
                project_files: strings(&global.protected_project_files),
                scan_depth: global.protected_scan_depth.map(|depth| depth.0.0),
                mirror_credentials: global.mirror_credentials,
            },
            mount_git_config: global.mount_git_config.unwrap_or(true),
            images: images::Settings {
                registries: registries.collect(),
                freshness: global
                    .freshness
                    .as_ref()
                    .map_or(defaults.freshness, |age| age.0.0),
                max_image_size: global
                    .max_image_size
                    .map_or(defaults.max_image_size, |size| size.0.0),
                ..defaults
            },
            fallback_registry: text(&global.fallback_registry)
                .or_else(|| Some("boks.sh".to_owned()))
                .filter(|registry| !registry.is_empty()),
            index_url: text(&global.index_url).filter(|url| !url.is_empty()),
            shim_dir: text(&global.shim_dir).map(PathBuf::from),
            backend: global.backend,
            presets: self.presets.clone(),
        }
    }
}

/// The line of the deepest of `keys` that the file has, for mistakes that show only later.
pub fn line_of(text: &str, keys: &[&str]) -> Option<usize> {
    let tree = tree(text).ok()?;
    let (mut table, mut offset) = (Some(tree.get_ref()), None);
    for key in keys {
        let Some((key, value)) = table.and_then(|table| table.get_key_value(*key)) else {
            break;
        };
        (table, offset) = (value.get_ref().as_table(), Some(key.span().start));
    }
    offset.map(|offset| file::line_at(text.as_bytes(), offset))
}

/// Parses the TOML, and then reads it as its author meant it.
fn tree(text: &str) -> Result<Spanned<DeTable<'_>>, toml::de::Error> {
    let mut root = DeTable::parse(text)?;
    for (section, value) in root.get_mut().iter_mut() {
        keep_spelling(value, text);
        match (section.get_ref().as_ref(), value.get_mut()) {
            ("tools", DeValue::Table(named)) => join_names::<Entry>(named, text),
            ("registries", DeValue::Table(named)) => join_names::<Registry>(named, text),
            _ => {}
        }
    }
    Ok(root)
}

/// Turns numbers and dates into the text that was written, so that `3.10` does not become `3.1`.
fn keep_spelling<'a>(value: &mut Spanned<DeValue<'a>>, text: &'a str) {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => table
            .iter_mut()
            .for_each(|(_, value)| keep_spelling(value, text)),
        DeValue::Array(list) => list.iter_mut().for_each(|value| keep_spelling(value, text)),
        DeValue::String(_) | DeValue::Boolean(_) => {}
        scalar => *scalar = DeValue::String(text[span].into()),
    }
}

/// Undoes TOML's nesting of an unquoted name such as `python-3.9`, in a table of `T`s by name.
fn join_names<T: Default + Serialize>(named: &mut DeTable<'_>, text: &str) {
    let fields = serde_json::to_value(T::default()).unwrap_or_default();
    let fields = fields
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let fields: Vec<_> = fields.map(String::as_str).collect();
    // What follows a dot is more of the name, unless it is a key or looks like a slip for one.
    let continues_name = |key: &Spanned<DeString<'_>>| {
        text[..key.span().start].ends_with('.')
            && mistake::nearest(key.get_ref(), fields.iter().copied()).is_none()
    };
    let mut pending: Vec<_> = mem::take(named).into_iter().collect();
    while let Some((name, mut value)) = pending.pop() {
        if let DeValue::Table(table) = value.get_mut()
            && table.keys().any(continues_name)
        {
            for (key, value) in mem::take(table) {
                if continues_name(&key) {
                    let joined = format!("{}.{}", name.get_ref(), key.get_ref());
                    pending.push((Spanned::new(key.span(), joined.into()), value));
                } else {
                    table.insert(key, value);
                }
            }
            if table.is_empty() {
                continue;
            }
        }
        named.insert(name, value);
    }
}
