//! `[worktrees]` and `[harnesses]` in `boks.toml`.

use serde::{Deserialize, Serialize};

use super::values::{CommandLine, HomePath, Parsed, Text, VariableName};

/// Defaults for `boks -w create`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Worktrees {
    /// Where the agent runs. The default is `sandbox`.
    pub isolation: Option<Isolation>,
    /// `claude` (the default), `codex`, or one of `[harnesses]`.
    pub harness: Option<Text>,
    /// The branch of `origin` to start from. The default is its main branch.
    pub base: Option<Text>,
    /// The folder that holds the worktrees. A relative path starts at the repository.
    pub root: Option<Text>,
    /// The secrets file to copy, by default `.env`. A relative path starts at the repository.
    pub env_file: Option<Text>,
    /// Whether only the template's hosts can be reached. The default is true.
    pub firewall: Option<bool>,
    /// The template of the sandbox. The default is `default`.
    pub template: Option<Text>,
    /// Commands that install dependencies. The default goes by the lockfiles.
    pub setup_hook: Option<Lines>,
    /// Package caches to share between worktrees.
    pub caches: Caches,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Isolation {
    #[default]
    Sandbox,
    Host,
}

impl Isolation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sandbox => "sandbox",
            Self::Host => "host",
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a command, or a list of them")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Lines {
    One(String),
    Several(Vec<String>),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Caches {
    pub uv: Option<Text>,
    pub npm: Option<Text>,
    pub pnpm: Option<Text>,
    pub go: Option<Text>,
    pub cargo: Option<Text>,
}

/// A coding agent's command-line program.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Harness {
    /// What to run.
    pub command: Option<CommandLine>,
    /// Files of your home directory, of which a sandboxed agent gets copies.
    pub login_files: Option<Vec<Parsed<HomePath>>>,
    /// Host variables that it gets, such as an API key.
    pub pass_env: Vec<Parsed<VariableName>>,
    /// Hosts that it may reach, beside the template's.
    pub allow_hosts: Vec<Text>,
}
