//! `--explain`: what a run would get, and why.

use crate::error::{Error, Result};
use crate::run::request::Request;

pub fn explain(_request: Request, _json: bool) -> Result<()> {
    Err(Error::new("this build has no --explain"))
}
