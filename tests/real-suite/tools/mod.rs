//! Real tools with the user's config, keys and project files.

mod git_config;
mod search;
pub mod ssh;

use crate::support::registry::real;
use crate::support::{Fixture, Outcome, Run};

/// An account in which `boks git` and `boks rg` come from the `tools` image. git's entry is the
/// one in the configuration reference.
fn account() -> Fixture {
    let fixture = real::account();
    let image = real::reference("tools:latest");
    let mut examples = include_str!("../../../docs/configuration.md").split("```toml");
    let git = examples.find_map(|example| example.strip_prefix("\n[tools.git]\nimage"));
    let keys = git
        .unwrap()
        .lines()
        .skip(1)
        .take_while(|line| *line != "```");
    fixture.config(format!(
        "[tools.rg]\nimage = '{image}'\ncommand = 'rg'\nancestor_files = ['.gitignore', '.git']\n\
         [tools.git]\nimage = '{image}'\ncommand = 'git'\n{}",
        keys.collect::<Vec<_>>().join("\n")
    ));
    fixture.boks(["--pull", "git"]).run().ok();
    fixture
}

fn sh(fixture: &Fixture, script: &str) -> Outcome {
    fixture.sh(&format!("set -e; {script}")).run()
}

/// Asserts that `line` prints the same in the sandbox as on the host, and gives that.
#[track_caller]
fn same_as_native(fixture: &Fixture, folder: &str, line: &str) -> String {
    let native = sh(fixture, &format!("cd {folder}; {line}")).ok();
    let sandboxed = sh(fixture, &format!("cd {folder}; boks {line}")).ok();
    assert_eq!(sandboxed, native, "{line}");
    native
}
