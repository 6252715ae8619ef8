//! `--doctor`: what this machine allows, and how to get the rest.

use crate::error::{Error, Result};
use crate::run::Exit;
use crate::run::request::Options;

pub fn doctor(_options: &Options, _json: bool) -> Result<Exit> {
    Err(Error::new("this build has no --doctor"))
}
