//! `boks.toml`: the user's own settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{Groups, Tools};
use super::file::{self, Content};
use super::images::{self, Registry};
use super::toml::from_toml;
use super::values::{Parsed, Text, VariableName};
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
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

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name);
        Ok(Self::deserialize(name)?)
    }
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
        from_toml(file, text)
    }

    /// The user's, with the file that it is from if there is one.
    pub fn load(dirs: &Dirs) -> Result<(Self, Option<Content>)> {
        let path = &dirs.config;
        let cannot_read = || format!("cannot read {}", path.display());
        let content = file::read(path).context(cannot_read)?;
        if content.is_none() && dirs.config_is_named {
            let missing =
                Error::new("there is no such file").hint("create it, or unset BOKS_CONFIG");
            return Err(missing).context(cannot_read);
        }
        let text = content.as_ref().map_or("", |content| &content.text);
        Ok((Self::parse(path, text)?, content))
    }

    pub fn settings(&self) -> Settings {
        let global = &self.global;
        let strings = |list: &[Text]| list.iter().map(|text| text.0.clone()).collect();
        let text = |text: &Option<Text>| text.as_ref().map(|text| text.0.clone());
        let defaults = images::Settings::default();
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
                registries: self.registries.clone(),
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
