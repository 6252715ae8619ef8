//! What a workspace is made of: the `workspace` section of `.boksrc`, and a template's file.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::values::{Parsed, Text, ToolName, VariableName};
use crate::error::{Error, Result};
use crate::grants::Publish;

/// One long-lived sandbox for each worktree. Commands are lines for `sh -c`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Workspace {
    /// The image to start from.
    pub image: Option<Text>,
    /// A Dockerfile to build instead.
    pub build: Option<Text>,
    /// The folder that it may copy from. The default is its own.
    pub build_context: Option<Text>,
    /// Values for its ARG instructions.
    pub build_args: BTreeMap<String, Text>,
    /// The stage to build. The default is the last.
    pub build_target: Option<Text>,
    /// Commands that change the image, as root and with the network. All worktrees share the result.
    pub image_setup: Vec<Text>,
    /// Commands that run once in each workspace, before `start`.
    pub setup: Vec<Text>,
    /// Services. One that fails is started again.
    pub start: Vec<Text>,
    /// A command that succeeds once the services are ready.
    pub ready: Option<Text>,
    /// How long `ready` may take to pass. The default is `60s`.
    pub ready_timeout: Option<Parsed<Span>>,
    /// How long the workspace stays up unused. The default is for ever.
    pub idle_timeout: Option<Parsed<Span>>,
    /// Folders that outlast the workspace, as `NAME:/TARGET`.
    pub volumes: Vec<Parsed<Volume>>,
    /// Host paths to show, as `PATH[:/TARGET][:rw]`.
    pub mounts: Vec<Parsed<Bind>>,
    /// Variables to set.
    pub env: BTreeMap<Parsed<VariableName>, Text>,
    /// Host variables to pass, by name or glob.
    pub pass_env: Vec<Parsed<VariableName>>,
    /// Host variables to pass, whose values are kept out of the log.
    pub secrets: Vec<Parsed<VariableName>>,
    /// Names whose shims run in the workspace.
    pub intercept: Vec<Parsed<ToolName>>,
    /// One of the image's accounts, or a uid. The default is you, or 1000 if you are root.
    pub user: Option<Text>,
    /// The ways in and out.
    pub network: Network,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Network {
    /// `off`, `allowlist`, or `on` for every public host. The default is `off`, or `allowlist` if there are hosts.
    pub mode: Option<Parsed<Mode>>,
    /// The hosts of the allow list.
    pub allow_hosts: Vec<Text>,
    /// Ports to publish on the host's loopback.
    pub ports: Vec<Parsed<Publish>>,
}

impl Network {
    pub fn is_on(&self) -> bool {
        self.mode == Some(Parsed(Mode::On))
    }

    /// As `--allow-host` takes them.
    pub fn hosts(&self) -> Vec<String> {
        let listed = self.allow_hosts.iter().map(|host| host.0.clone());
        match self.mode.map(|mode| mode.0) {
            Some(Mode::Off) => Vec::new(),
            Some(Mode::On) => listed.chain(["*".into()]).collect(),
            Some(Mode::Allowlist) | None => listed.collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Off,
    Allowlist,
    On,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word {
            "off" | "false" => Ok(Self::Off),
            "allowlist" => Ok(Self::Allowlist),
            "on" | "true" => Ok(Self::On),
            _ => Err(Error::new(format!("`{word}` is not off, allowlist or on"))),
        }
    }
}

impl Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "off",
            Self::Allowlist => "allowlist",
            Self::On => "on",
        })
    }
}

/// A length of time. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub std::time::Duration);

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let seconds = text
            .parse::<u32>()
            .map(|seconds| std::time::Duration::from_secs(seconds.into()));
        let span = seconds.or_else(|_| humantime::parse_duration(text)).ok();
        let span = span.filter(|span| !span.is_zero() && span.as_secs() <= u32::MAX.into());
        span.map(Self).ok_or_else(|| {
            Error::new(format!(
                "`{text}` is not a length of time, such as 90s or 2h"
            ))
        })
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// Fit to be a folder's name.
    pub name: String,
    pub target: PathBuf,
}

impl FromStr for Volume {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let is_name = |name: &str| {
            (1..=128).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_plain)
        };
        let volume = text.split_once(':').filter(|(name, _)| is_name(name));
        volume
            .and_then(|(name, path)| {
                Some(Self {
                    name: name.into(),
                    target: target(path)?,
                })
            })
            .ok_or_else(|| Error::new(format!("`{text}` is not NAME:/TARGET, such as db:/data")))
    }
}

impl Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.target.display())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bind {
    /// It may start with `~`, or at the worktree.
    pub path: PathBuf,
    /// `None` is the host's path.
    pub target: Option<PathBuf>,
    pub writable: bool,
}

impl FromStr for Bind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (rest, writable) = match text.rsplit_once(':') {
            Some((rest, mode @ ("ro" | "rw"))) => (rest, mode == "rw"),
            _ => (text, false),
        };
        let (path, inner) = rest
            .split_once(':')
            .map_or((rest, None), |(path, inner)| (path, Some(inner)));
        match inner.map(target) {
            Some(None) => None,
            target => Some(Self {
                path: path.into(),
                target: target.flatten(),
                writable,
            })
            .filter(|_| !path.is_empty()),
        }
        .ok_or_else(|| Error::new(format!("`{text}` is not PATH[:/TARGET][:rw]")))
    }
}

impl Display for Bind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(target) = &self.target {
            write!(f, ":{}", target.display())?;
        }
        f.write_str(if self.writable { ":rw" } else { ":ro" })
    }
}

/// Replaces each `${containerEnv:NAME}` and `${containerEnv:NAME:DEFAULT}` in `text` for which
/// `value_of(NAME, DEFAULT)` gives something.
pub fn fill_in(text: &str, mut value_of: impl FnMut(&str, &str) -> Option<String>) -> String {
    const START: &str = "${containerEnv:";

    let mut parts = text.split(START);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |filled, part| {
        let (reference, rest) = part.split_once('}').unwrap_or((part, ""));
        let (name, default) = reference.split_once(':').unwrap_or((reference, ""));
        match value_of(name, default) {
            Some(value) => filled + &value + rest,
            None => filled + START + part,
        }
    })
}

/// Absolute, below the root, and without `..`.
fn target(text: &str) -> Option<PathBuf> {
    let path = Path::new(text);
    let is_plain =
        !text.contains(':') && !path.components().any(|part| part == Component::ParentDir);
    (is_plain && path.is_absolute() && path.parent().is_some()).then(|| path.components().collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// An approval covers the printed form, so that has to say all.
        #[test]
        fn what_parses_prints_as_itself(text in "(a|~|/|/b|:|:/|\\.|\\.\\.|:rw|:ro){0,7}") {
            if let Ok(bind) = text.parse::<Bind>() {
                prop_assert_eq!(bind.to_string().parse::<Bind>().ok(), Some(bind));
            }
            if let Ok(volume) = text.parse::<Volume>() {
                prop_assert!(Path::new(&volume.name).file_name() == Some(volume.name.as_ref()));
                prop_assert_eq!(volume.to_string().parse::<Volume>().ok(), Some(volume));
            }
        }
    }
}
