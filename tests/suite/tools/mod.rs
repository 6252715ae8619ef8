//! The command line, config, shims, project approval and secrets.

mod ancestors;
mod approval;
mod caches;
mod command_line;
mod config_files;
mod docs;
mod dotenv;
mod dotfiles;
mod examples;
mod git_config;
mod hints;
mod images;
mod passed_variables;
mod resolution;
mod shims;
mod terminal;

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::{Fixture, Outcome, Run};

/// A fixture whose `tool` is the probe, with `keys` added to its entry.
fn with_tool(keys: &str) -> Fixture {
    let fixture = Fixture::new();
    set_tool(&fixture, keys);
    fixture
}

fn set_tool(fixture: &Fixture, keys: &str) {
    fixture.config(format!(
        "[tools.tool]\nimage = 'host'\ncommand = 'probe'\n{keys}"
    ));
}

/// Has `tool` take `steps`, in which `~/` is the sandbox's home.
fn probe(fixture: &Fixture, steps: &str) -> Outcome {
    let steps = steps.replace("~/", "/boks/home/");
    fixture.boks(["tool"]).args(steps.split_whitespace()).run()
}

/// The variables that a run of the probe sees. `command` ends with the tool's name.
fn variables(command: &mut Command) -> BTreeMap<String, String> {
    let listing = command.arg("env").run().ok();
    let pairs = listing.lines().filter_map(|line| line.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

/// Waits until files written so far are old enough to be memoised, so that the runs after it
/// take the warm path.
fn settle() {
    std::thread::sleep(std::time::Duration::from_millis(40));
}
