//! The built-in index as it stands, with real package managers and repositories.

mod composition;
mod daily_work;
mod index;
mod packages;
mod versions;

use crate::support::registry::{self, real};
use crate::support::{Fixture, Outcome, Run};

/// An account with no setting but the registry mirror.
fn account() -> Fixture {
    let fixture = real::account();
    registry::index::configure(&fixture, "");
    fixture
}

fn sh(fixture: &Fixture, script: &str) -> Outcome {
    fixture.sh(&format!("set -e; {script}")).run()
}
