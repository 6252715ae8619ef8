//! Gets what a tool runs on: its image, and what is added to that.

use super::guess;
use super::resolve::Resolved;
use crate::backend::Backend;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::host_programs;
use crate::image::{self, Image};
use crate::origin::Origin;
use crate::plan::Root;
use crate::policy::{Base, Intent};
use crate::store::Store;
use crate::tools::Source;

pub struct Ground {
    pub base: Base,
    pub config: image::Config,
    /// Holding it keeps it from being pruned. The host has none.
    pub image: Option<Image>,
    /// For `--explain`: what was added to the image, a line each.
    pub additions: Vec<crate::origin::Sourced<String>>,
}

pub fn prepare(
    resolved: &Resolved,
    dirs: &Dirs,
    _backend: &Backend,
    _intent: Intent,
) -> Result<Ground> {
    let Source::Image(reference) = &resolved.image.value else {
        return Ok(Ground {
            base: Base::new(Root::Empty),
            config: Default::default(),
            image: None,
            additions: Vec::new(),
        });
    };
    let store = Store::open(&dirs.store)?;
    guess::confirm_first_pull(resolved, &store, dirs)?;
    let image = image::get(&store, reference, &resolved.images)
        .map_err(|error| suggest_host(error, &resolved.name))?;
    let mut base = Base::new(Root::Image(image.root.clone()));
    let variables = image
        .config
        .env
        .iter()
        .filter_map(|entry| entry.split_once('='))
        .filter(|(name, _)| !name.is_empty());
    base.env
        .extend(variables.map(|(name, value)| Origin::Image.with((name.into(), value.into()))));
    Ok(Ground {
        base,
        config: image.config.clone(),
        image: Some(image),
        additions: Vec::new(),
    })
}

fn suggest_host(error: Error, name: &str) -> Error {
    match host_programs::find(name).filter(|_| !name.contains('/')) {
        Some(_) => error.hint(format!(
            "to sandbox the one that is installed instead, write {name}@host"
        )),
        None => error,
    }
}
