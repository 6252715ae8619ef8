//! Pulling from the real `docker-registry` what real tools have written, onto real file systems.

mod disks;
mod secured;
mod trees;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Fixture, Run};

fn pull_command(fixture: &Fixture, reference: &str) -> Command {
    fixture.boks(["--pull", "--image", reference])
}

/// Pulls without privileges, and gives the root.
#[track_caller]
fn pull(fixture: &Fixture, reference: &str) -> PathBuf {
    pull_command(fixture, reference).run().ok();
    fixture.stored_root(reference)
}

/// Runs a script as whoever runs the tests, to prepare something. Any failure in it is fatal.
#[track_caller]
fn prepare(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script]);
    shell.current_dir(folder).run().ok()
}
