//! `--pull` and `--update`: fetching images ahead of a run.

use crate::config::spec::ToolSpec;
use crate::error::{Error, Result};
use crate::run::request::Options;

/// Fetches the images of `tools`, or the one in `options`.
pub fn pull(_tools: &[ToolSpec], _options: &Options) -> Result<()> {
    Err(Error::new("this build has no --pull"))
}

/// Checks the tags of `tools` again; with none, those of all stored images.
pub fn update(_tools: &[ToolSpec], _options: &Options) -> Result<()> {
    Err(Error::new("this build has no --update"))
}
