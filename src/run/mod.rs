//! The pipeline from what was typed to an exit status.

pub mod approval;
pub mod guess;
pub mod project;
pub mod prompt;
pub mod request;
pub mod resolve;
pub mod subcommand;

use crate::dirs::Dirs;
use crate::error::{Error, Result};
use request::Request;

/// How boks ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    /// It dies of the signal that killed the tool.
    Signal(i32),
}

pub fn run(request: Request) -> Result<Exit> {
    let resolved = resolve::resolve(&request, &Dirs::from_env()?, &std::env::current_dir()?)?;
    Err(Error::new(format!(
        "cannot run {}: this build has no launcher",
        resolved.name
    )))
}
