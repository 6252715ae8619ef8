//! `--pull` and `--update`: fetching images ahead of a run.

use std::env;

use crate::config::images::Settings;
use crate::config::spec::ToolSpec;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::image::{self, Reference};
use crate::run::request::{Options, Request};
use crate::run::resolve;
use crate::store::Store;
use crate::tools::Source;
use crate::ui;

/// Fetches the images of `tools`, or the one in `options`.
pub fn pull(tools: &[ToolSpec], options: &Options) -> Result<()> {
    let dirs = Dirs::from_env()?;
    let sources = match (tools, &options.image) {
        ([], Some(image)) => vec![image.value.clone()],
        ([], None) => {
            return Err(Error::new("--pull names nothing to fetch")
                .hint("write boks --pull TOOL..., or boks --pull --image REF"));
        }
        _ => {
            let sources = tools.iter().map(|tool| source_of(tool, options, &dirs));
            sources.collect::<Result<_>>()?
        }
    };
    let mut references = Vec::new();
    for source in sources {
        match source {
            Source::Host => ui::notice("a tool of the host needs no image"),
            Source::Image(reference) => references.push(reference.to_string().parse()?),
        }
    }
    refresh_all(&references, options, &dirs)
}

/// Checks the tags of `tools` again; with none, those of all stored images.
pub fn update(tools: &[ToolSpec], options: &Options) -> Result<()> {
    if !tools.is_empty() || options.image.is_some() {
        return pull(tools, options);
    }
    let dirs = Dirs::from_env()?;
    let references = image::stored_tags(&Store::open(&dirs.store)?);
    if references.is_empty() {
        ui::notice("no stored image has a tag to check");
    }
    refresh_all(&references, options, &dirs)
}

fn source_of(tool: &ToolSpec, options: &Options, dirs: &Dirs) -> Result<Source> {
    let request = Request {
        tool: tool.clone(),
        args: Vec::new(),
        options: options.clone(),
    };
    Ok(resolve::resolve(&request, dirs, &env::current_dir()?)?
        .image
        .value)
}

/// One failure does not stop the others.
fn refresh_all(references: &[Reference], options: &Options, dirs: &Dirs) -> Result<()> {
    let (store, settings) = (
        Store::open(&dirs.store)?,
        resolve::image_settings(options, dirs)?,
    );
    let mut outcome = Ok(());
    for (position, reference) in references.iter().enumerate() {
        if !references[..position].contains(reference)
            && let Err(error) = refresh(&store, reference, &settings)
            && let Err(earlier) = std::mem::replace(&mut outcome, Err(error))
        {
            ui::alert(earlier);
        }
    }
    outcome
}

fn refresh(store: &Store, reference: &Reference, settings: &Settings) -> Result<()> {
    let before = image::stored(store, reference)?.map(|image| image.digest);
    let digest = image::refresh(store, reference, settings)?.digest;
    let state = if before == Some(digest) {
        "still"
    } else {
        "now"
    };
    ui::notice(format_args!("{reference} is {state} {digest}"));
    Ok(())
}
