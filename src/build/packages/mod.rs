//! Package environments: an image or the host, plus what package managers installed on it.

mod install;
pub mod listing;
mod order;
pub mod provider;
mod record;
pub mod requirements;

use std::path::Path;
use std::time::{Duration, SystemTime};

pub use order::{ListFile, Order, Wanted};
use record::Record;

use super::{Builder, Built, Product, Stage, hash};
use crate::config::file;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::origin::Sourced;
use crate::store::Kind;
use crate::{host_programs, ui};

/// How long the previous environment serves before a rebuild that failed is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

/// How far to go for something that is not in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Run nothing, and go without.
    Look,
    /// Build only what needs no network.
    Offline,
    Build,
    /// Resolve again what was built before this time.
    Update(SystemTime),
}

pub struct Environment {
    pub stage: Stage,
    /// What `stage` stands on, which is an earlier image if the build on the latest failed.
    pub image: Option<Image>,
    /// False where [`Effort::Look`] left something out.
    pub is_complete: bool,
    /// For `--explain`, a line for each provider.
    pub lines: Vec<Sourced<String>>,
    /// For each provider so far, the folder in which it may have left its versions.
    results: Vec<std::path::PathBuf>,
}

/// `order` on `image`, or on the host if there is none.
pub fn provide(
    builder: &Builder,
    order: &Order,
    image: Option<Image>,
    effort: Effort,
) -> Result<Environment> {
    let mut environment = Environment::bare(order, image);
    if order.wanted.is_empty() {
        return Ok(environment);
    }
    let hashes = hashes(builder, order)?;
    let record = record::path(builder.dirs, order, &hashes);
    if !matches!(effort, Effort::Update(_)) {
        environment.add_stored(builder, order, &hashes);
    }
    if effort == Effort::Look {
        for wanted in &order.wanted[environment.results.len()..] {
            let line = format!("{wanted}, not built yet");
            environment.lines.push(wanted.origin.with(line));
        }
        return Ok(environment);
    }
    if environment.is_complete {
        // Another tag of the same image may have built it, and this one may move.
        if !record.exists()
            && let Err(error) = environment.record(order).and_then(|new| new.write(&record))
        {
            ui::detail(error);
        }
        return Ok(environment);
    }
    if let Effort::Update(_) = effort {
        return install::rest(builder, order, environment, None, effort);
    }
    let recorded = Record::read(&record)?;
    let previous = recorded.as_ref().and_then(|recorded| {
        let image = Image::lease(&builder.store, recorded.built_on.as_ref()?)?;
        let mut previous = Environment::bare(order, Some(image));
        previous.add_stored(builder, order, &hashes);
        previous.is_complete.then_some(previous)
    });
    let (previous, mut recorded) = match (previous, recorded) {
        (Some(previous), Some(recorded)) => (previous, recorded),
        (_, recorded) => {
            return install::rest(builder, order, environment, recorded.as_ref(), effort);
        }
    };
    let is_recent = |time: SystemTime| time.elapsed().is_ok_and(|age| age < RETRY_AFTER);
    if effort == Effort::Offline || recorded.failed.is_some_and(is_recent) {
        return Ok(previous);
    }
    install::rest(builder, order, environment, Some(&recorded), effort).or_else(|error| {
        ui::detail(&error);
        ui::notice(format_args!(
            "cannot install the same packages on the new {}, so the previous one runs\n\
             `boks --update` resolves them again, and shows what fails",
            order.image
        ));
        recorded.failed = Some(SystemTime::now());
        recorded.write(&record).unwrap_or_else(ui::detail);
        Ok(previous)
    })
}

/// The orders whose environments are in the store. The records of all others are dropped, so that
/// their next build resolves again.
pub fn take_stock(builder: &Builder) -> Result<Vec<Order>> {
    let mut orders = Vec::new();
    for path in record::all(builder.dirs) {
        let stored = Record::read(&path).ok().flatten().filter(|record| {
            let (order, key) = (&record.order, record.built_on.as_ref());
            let image = key.and_then(|key| Image::lease(&builder.store, key));
            let mut environment = Environment::bare(order, image);
            if let Ok(hashes) = hashes(builder, order)
                && path == record::path(builder.dirs, order, &hashes)
            {
                environment.add_stored(builder, order, &hashes);
            }
            environment.is_complete
        });
        match stored {
            Some(record) => orders.push(record.order),
            None => std::fs::remove_file(&path)?,
        }
    }
    Ok(orders)
}

fn hashes(builder: &Builder, order: &Order) -> Result<Vec<String>> {
    let wanted = order.wanted.iter();
    wanted.map(|wanted| wanted.hash(builder)).collect()
}

impl Environment {
    fn bare(order: &Order, image: Option<Image>) -> Self {
        Self {
            stage: match &image {
                Some(image) => Stage::of(image),
                None => Stage::of_host(host_identity(order)),
            },
            image,
            is_complete: order.wanted.is_empty(),
            lines: Vec::new(),
            results: Vec::new(),
        }
    }

    /// What comes of adding the packages that have this hash.
    fn next(&self, of_packages: &str) -> Product {
        Product {
            kind: Kind::Step,
            name: format!("boks-env-{}", hash(&(&self.stage.name, of_packages))),
            parents: self.stage.parts.clone(),
        }
    }

    fn add(&mut self, order: &Order, built: Built) {
        let wanted = &order.wanted[self.results.len()];
        let line = format!("{wanted}, as {}", built.name);
        self.lines.push(wanted.origin.with(line));
        self.results.push(built.folder());
        self.is_complete = self.results.len() == order.wanted.len();
        provider::attach(&mut self.stage, wanted.provider, built, wanted.origin);
    }

    fn add_stored(&mut self, builder: &Builder, order: &Order, hashes: &[String]) {
        for hash in hashes {
            match builder.find(&self.next(hash)) {
                Some(built) => self.add(order, built),
                None => return,
            }
        }
    }

    fn record(&self, order: &Order) -> Result<Record> {
        let mut record = Record {
            order: order.without_logins(),
            built_on: self.image.as_ref().map(Image::key),
            failed: None,
            versions: Default::default(),
        };
        for (wanted, folder) in order.wanted.iter().zip(&self.results) {
            if provider::folder(wanted.provider).is_some() {
                let versions = versions_in(folder)?;
                record.versions.insert(wanted.provider, versions);
            }
        }
        Ok(record)
    }
}

/// A package's script may have put a symlink there.
fn versions_in(folder: &Path) -> Result<String> {
    let file = folder.join(provider::VERSIONS);
    let content = file::read_inside_up_to(listing::LARGEST_FILE, folder, &file)?;
    let content = content.ok_or_else(|| Error::new("the build left no list of versions"))?;
    Ok(content.text)
}

/// Changes when one of the host's interpreters is upgraded, or another takes its place on PATH.
fn host_identity(order: &Order) -> String {
    let stamps = |wanted| {
        let program = host_programs::find(provider::interpreter(wanted))?;
        let prefix = program.parent()?.parent()?;
        // A version manager's choice, and a virtual environment, whose program is the system's.
        let beside = ["version", "pyvenv.cfg"].map(|name| file::stamp(&prefix.join(name)));
        Some((file::stamp(&program), beside))
    };
    hash(&order.wanted.iter().map(stamps).collect::<Vec<_>>())
}
