//! Gets what a tool runs on: its image, and what is added to that.

use std::path::Path;

use super::resolve::Resolved;
use super::{guess, installers, members, order};
use crate::backend::Backend;
use crate::build::Builder;
use crate::build::packages::{self, Effort, Environment, Order};
use crate::config::images::Settings;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::host_programs;
use crate::image::{self, Image};
use crate::origin::{Origin, Sourced};
use crate::policy::{Base, Intent};
use crate::store::Lease;
use crate::tools::Source;

pub struct Ground {
    pub base: Base,
    pub config: image::Config,
    /// Holding it keeps it from being pruned. The host has none.
    pub image: Option<Image>,
    /// For `--explain`: what was added to the image, a line each.
    pub additions: Vec<Sourced<String>>,
    _leases: Vec<Lease>,
}

/// Gets images and builds on them, as far as `effort` goes.
pub struct Supplier<'a> {
    pub builder: Builder<'a>,
    pub images: &'a Settings,
    pub effort: Effort,
    /// Called for each image, to check its tag whether or not that is due.
    pub refresh: Option<Refresh<'a>>,
}

type Refresh<'a> = &'a dyn Fn(&image::Reference) -> Result<()>;

pub fn prepare(
    resolved: &Resolved,
    dirs: &Dirs,
    cwd: &Path,
    backend: &Backend,
    intent: Intent,
) -> Result<Ground> {
    let supplier = Supplier {
        builder: Builder::new(dirs, backend, &resolved.protection)?,
        images: &resolved.images,
        effort: match intent {
            Intent::Explain => Effort::Look,
            Intent::Run if resolved.images.offline => Effort::Offline,
            Intent::Run => Effort::Build,
        },
        refresh: None,
    };
    guess::confirm_first_pull(resolved, &supplier.builder.store, dirs)?;
    let mut ground = supplier.ground(resolved, cwd)?;
    installers::accommodate(resolved, &mut ground, dirs, cwd, intent)?;
    Ok(ground)
}

impl Supplier<'_> {
    pub fn ground(&self, resolved: &Resolved, cwd: &Path) -> Result<Ground> {
        let order = order::of(&resolved.as_tool(), cwd)?;
        let image = self.image(&resolved.image.value);
        let image = image.map_err(|error| match resolved.image.origin {
            Origin::Default => guess::with_advice(error, &resolved.name, self.builder.dirs),
            _ => suggest_host(error, &resolved.name),
        })?;
        let mut environment = packages::provide(&self.builder, &order, image, self.effort)?;
        members::compose(self, resolved, &order, &mut environment)?;
        let Environment {
            stage,
            image,
            lines,
            ..
        } = environment;
        Ok(Ground {
            base: stage.base,
            config: image
                .as_ref()
                .map(|image| image.config.clone())
                .unwrap_or_default(),
            image,
            additions: lines,
            _leases: stage.leases,
        })
    }

    pub fn environment(&self, order: &Order) -> Result<Environment> {
        let image = self.image(&order.image.parse()?)?;
        packages::provide(&self.builder, order, image, self.effort)
    }

    fn image(&self, source: &Source) -> Result<Option<Image>> {
        let Source::Image(reference) = source else {
            return Ok(None);
        };
        self.refresh.map_or(Ok(()), |refresh| refresh(reference))?;
        image::get(&self.builder.store, reference, self.images).map(Some)
    }
}

fn suggest_host(error: Error, name: &str) -> Error {
    match host_programs::find(name).filter(|_| !name.contains('/')) {
        Some(_) => error.hint(format!(
            "to sandbox the one that is installed instead, write {name}@host"
        )),
        None => error,
    }
}
