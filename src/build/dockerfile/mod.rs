//! Building an image from a Dockerfile, one cached step at a time. `docs/dockerfiles.md` has the
//! behaviour.
//!
//! `syntax`, `instruction` and `recipe` read the text, and `words` fills in variables. `stages`
//! goes through it, with `run` and `copy` for the steps. All that a step gets of the context comes
//! through `source`.

mod account;
mod archive;
mod chmod;
mod copy;
mod destination;
mod fingerprint;
pub mod ignore;
mod instruction;
mod mounts;
pub mod recipe;
mod run;
mod source;
mod stages;
mod state;
pub mod syntax;
#[cfg(test)]
mod tests;
mod trim;
pub mod words;

use std::collections::BTreeMap;
use std::path::Path;

use self::recipe::Recipe;
use super::{Builder, Stage};
use crate::config::{file, images::Settings};
use crate::error::{Context, Error, Result};
use crate::image::Config;

pub struct Request<'a> {
    /// Canonical, as is `context`.
    pub file: &'a Path,
    pub context: &'a Path,
    pub args: &'a BTreeMap<String, String>,
    /// The stage to build, in place of the last.
    pub target: Option<&'a str>,
}

/// The stage has the image's root, its variables, and the lease that keeps it.
pub fn build(builder: &Builder, images: &Settings, request: &Request) -> Result<(Stage, Config)> {
    let read = || {
        let folder = request.file.parent().unwrap_or(request.file);
        let content = file::read_inside(folder, request.file)?;
        Recipe::parse(
            &content
                .ok_or_else(|| Error::new("there is no such file"))?
                .text,
        )
    };
    read()
        .and_then(|recipe| stages::build(builder, images, request, &recipe))
        .context(|| format!("cannot build {}", request.file.display()))
}
