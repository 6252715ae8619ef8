//! `--prune`: removing what went unused.

use std::time::Duration;

use crate::error::{Error, Result};

pub fn prune(_unused_for: Duration) -> Result<()> {
    Err(Error::new("this build has no --prune"))
}
