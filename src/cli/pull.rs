//! `--pull` and `--update`: fetching and building ahead of a run.

use std::time::SystemTime;

use crate::backend::Backend;
use crate::build::Builder;
use crate::build::packages::{self, Effort};
use crate::config::images::Settings;
use crate::config::spec::ToolSpec;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::image::{self, Reference};
use crate::run::ground::Supplier;
use crate::run::request::{Options, Request};
use crate::run::{self, resolve};
use crate::store::Store;
use crate::tools::{self, Catalog, Source};
use crate::ui;

/// Fetches and builds all that `tools` run on, or fetches the image in `options`.
pub fn pull(tools: &[ToolSpec], options: &Options, dirs: &Dirs) -> Result<()> {
    if tools.is_empty() && options.image.is_none() {
        return Err(Error::new("--pull names nothing to fetch")
            .hint("write boks --pull TOOL..., or boks --pull --image REF"));
    }
    fetch(tools, options, dirs, Effort::Build)
}

/// Fetches the index, checks the tags of `tools` and resolves their packages again. With no tools,
/// that goes for all that is stored.
pub fn update(tools: &[ToolSpec], options: &Options, dirs: &Dirs) -> Result<()> {
    if !options.offline
        && let Err(error) = Catalog::load(dirs)?.fetch_index()
    {
        ui::notice(error);
    }
    let effort = Effort::Update(SystemTime::now());
    if !tools.is_empty() || options.image.is_some() {
        return fetch(tools, options, dirs, effort);
    }
    let mut images = Images::new(options, dirs)?;
    let references = image::stored_tags(&images.store);
    if references.is_empty() {
        ui::notice("no stored image has a tag to check");
    }
    let refreshed = each(references, |reference| images.refresh(&reference));
    let outcomes = [refreshed, update_environments(options, dirs, effort)];
    each(outcomes, |outcome| outcome)
}

fn update_environments(options: &Options, dirs: &Dirs, effort: Effort) -> Result<()> {
    if options.offline {
        return Ok(());
    }
    let settings = tools::settings(dirs)?;
    let backend = Backend::settle(resolve::backend(options, dirs)?, dirs)?;
    let supplier = Supplier {
        builder: Builder::new(dirs, &backend, &settings.protection)?,
        images: &Settings {
            engine: backend.engine(),
            ..settings.images
        },
        effort,
        refresh: None,
    };
    let orders = packages::take_stock(&supplier.builder)?;
    each(orders, |order| supplier.environment(&order).map(drop))
}

fn fetch(tools: &[ToolSpec], options: &Options, dirs: &Dirs, effort: Effort) -> Result<()> {
    let cwd = run::work_directory()?;
    let images = std::cell::RefCell::new(Images::new(options, dirs)?);
    let refresh = |reference: &Reference| images.borrow_mut().refresh(reference);
    let say_host = || ui::notice("a tool of the host needs no image");
    match (tools, options.image.as_ref().map(|image| &image.value)) {
        ([], Some(Source::Image(reference))) => return refresh(reference),
        ([], _) => say_host(),
        _ => {}
    }
    let resolve = |tool: &ToolSpec| {
        let request = Request {
            tool: tool.clone(),
            args: Vec::new(),
            options: options.clone(),
        };
        resolve::resolve(&request, dirs, &cwd)
    };
    let all: Vec<_> = tools.iter().map(resolve).collect::<Result<_>>()?;
    each(&all, |resolved| {
        if resolved.image.value == Source::Host {
            say_host();
        }
        let backend = Backend::settle(resolved.backend, dirs)?;
        let supplier = Supplier {
            builder: Builder::new(dirs, &backend, &resolved.protection)?,
            images: &resolved.images,
            effort: if options.offline {
                Effort::Offline
            } else {
                effort
            },
            refresh: Some(&refresh),
        };
        supplier.ground(resolved, &cwd).map(drop)
    })
}

/// One failure does not stop the others.
fn each<T>(items: impl IntoIterator<Item = T>, mut act: impl FnMut(T) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    for item in items {
        if let Err(error) = act(item)
            && let Err(earlier) = std::mem::replace(&mut outcome, Err(error))
        {
            ui::alert(earlier);
        }
    }
    outcome
}

/// Checks each reference once.
struct Images {
    store: Store,
    settings: Settings,
    done: Vec<Reference>,
}

impl Images {
    fn new(options: &Options, dirs: &Dirs) -> Result<Self> {
        Ok(Self {
            store: Store::open(&dirs.store)?,
            settings: Settings {
                engine: Backend::settle(resolve::backend(options, dirs)?, dirs)?.engine(),
                ..resolve::image_settings(options, dirs)?
            },
            done: Vec::new(),
        })
    }

    fn refresh(&mut self, reference: &Reference) -> Result<()> {
        if self.done.contains(reference) {
            return Ok(());
        }
        let before = image::stored(&self.store, reference)?.map(|image| image.digest);
        let digest = image::refresh(&self.store, reference, &self.settings)?.digest;
        let state = if before == Some(digest) {
            "still"
        } else {
            "now"
        };
        ui::notice(format_args!("{reference} is {state} {digest}"));
        self.done.push(reference.clone());
        Ok(())
    }
}
