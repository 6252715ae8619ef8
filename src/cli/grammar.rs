//! The whole command line, verbs included, as clap knows it.

use std::ffi::OsString;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser};

use super::flags::Flags;

const EXAMPLES: &str = "\
Examples:
  boks jq .name package.json       Run a tool; it can read this folder and nothing else
  boks grep@host -rn TODO .        The same with the host's own grep
  boks --image alpine --cap rw sh  A command from any image, allowed to write here
  boks -i jq                       From now on, just type jq

BOKS_ARGS holds options that apply before the command line's, and to shims too.";

/// Run any command-line tool from an OCI image as if it were installed, but sandboxed
#[derive(Debug, Parser)]
#[command(
    name = "boks",
    version,
    args_override_self = true,
    override_usage = "boks [OPTIONS] TOOL[@VERSION][:PACKAGE,...] [ARGS]...\n       boks VERB",
    after_help = EXAMPLES,
    group = ArgGroup::new("has_json").args(["doctor", "explain", "list", "workspace"]),
)]
pub struct CommandLine {
    /// The tool, then its arguments, which reach it unchanged
    #[arg(value_name = "TOOL", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
    #[command(flatten)]
    pub flags: Flags,
    /// Print JSON, with --explain, --list, --doctor, -w status or -w ls
    #[arg(long, requires = "has_json")]
    pub json: bool,
    #[command(flatten, next_help_heading = "Verbs")]
    pub verb: Verb,
}

#[derive(Args, Debug, Default, PartialEq)]
#[group(multiple = false)]
pub struct Verb {
    /// Add shims, so that each TOOL runs by its own name
    #[arg(short, long, value_name = "TOOL", num_args = 0..)]
    pub install: Option<Vec<OsString>>,
    /// Remove shims
    #[arg(long, value_name = "TOOL", num_args = 0..)]
    pub uninstall: Option<Vec<OsString>>,
    /// Run nothing; show what TOOL would get, and why
    #[arg(long)]
    pub explain: bool,
    /// Show known tools, shims, stored images and environments
    #[arg(long, conflicts_with = "words")]
    pub list: bool,
    /// Fetch the images of tools now, or the one that --image names
    #[arg(long, value_name = "TOOL", num_args = 0..)]
    pub pull: Option<Vec<OsString>>,
    /// Check the tags and packages of these tools again, or of all that is stored
    #[arg(long, value_name = "TOOL", num_args = 0..)]
    pub update: Option<Vec<OsString>>,
    /// Remove all built environments, and keep their base images
    #[arg(long, conflicts_with = "words")]
    pub clean: bool,
    /// Remove whatever went unused for AGE (30d)
    #[arg(long, value_name = "AGE", num_args = 0..=1, default_missing_value = "30d")]
    #[arg(value_parser = humantime::parse_duration, conflicts_with = "words")]
    pub prune: Option<Duration>,
    /// Approve the project's .boksrc as it stands
    #[arg(long, conflicts_with = "words")]
    pub trust: bool,
    /// Withdraw that approval
    #[arg(long, conflicts_with = "words")]
    pub untrust: bool,
    /// Manage this worktree's long-lived sandbox; `boks -w help` lists its verbs
    #[arg(short, long)]
    pub workspace: bool,
    /// Probe this machine: which backend and guarantees it gets, and what to fix
    #[arg(long, conflicts_with = "words")]
    pub doctor: bool,
    /// Print completions for a shell
    #[arg(long, value_name = "SHELL", conflicts_with = "words")]
    pub completions: Option<clap_complete::Shell>,
    /// Print the manual page
    #[arg(long, conflicts_with = "words")]
    pub man: bool,
}

/// What `BOKS_ARGS` may hold.
#[derive(Debug, Parser)]
#[command(
    no_binary_name = true,
    args_override_self = true,
    disable_help_flag = true
)]
pub struct OnlyFlags {
    #[command(flatten)]
    pub flags: Flags,
}
