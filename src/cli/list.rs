//! `--list`: known tools, shims and stored images.

use crate::error::{Error, Result};
use crate::run::request::Options;

pub fn list(_options: &Options, _json: bool) -> Result<()> {
    Err(Error::new("this build has no --list"))
}
