//! Bringing a reference up to date: which source is asked, and what its failure means.

use std::time::{Duration, Instant};

use super::install::install;
use super::limits::Budget;
use super::manifest::Manifest;
use super::registry::{Endpoint, Patience, Repository};
use super::tag::{self, Tag};
use super::{Digest, Image, Reference, Remote, Version, engine, local};
use crate::config::images::Settings;
use crate::engine::Client;
use crate::error::{Error, Result};
use crate::store::{Lock, Store};
use crate::ui;

/// How long a stored tool waits to hear whether its tag has moved.
const CHECK_TIME: Duration = Duration::from_secs(2);

/// Pulls what was not stored, unless another process does so first.
pub fn first(store: &Store, reference: &Reference, settings: &Settings) -> Result<Image> {
    let _lock = lock(store, reference)?;
    match Tag::follow(store, reference) {
        Some((_, image)) => Ok(image),
        None => pull(store, reference, settings, Patience::Full),
    }
}

pub fn latest(store: &Store, reference: &Reference, settings: &Settings) -> Result<Image> {
    if tag::pinned(reference).is_some() {
        return first(store, reference, settings);
    }
    let _lock = lock(store, reference)?;
    pull(store, reference, settings, Patience::Full)
}

/// Checks a stored tag, and gives its new image if it has one. Nothing here stops the old one.
pub fn freshen(store: &Store, remote: &Remote, settings: &Settings, old: Tag) -> Option<Image> {
    let reference = &Reference::Registry(remote.clone());
    // If another process is at it, or the store is read-only, the stored image will do.
    let _lock = store.try_lock_pointer(&tag::name(reference)).ok()??;
    let (tag, image) = Tag::follow(store, reference).filter(|(tag, _)| tag.top() == old.top())?;
    let patience = Patience::Until(Instant::now() + CHECK_TIME);
    let check = |endpoint: &Endpoint| Repository::new(endpoint, patience)?.digest(&remote.version);
    let tag = match first_success(remote, settings, check, || false) {
        Ok(top) if Some(top) == tag.top() => Tag::checked_now(top),
        Ok(_) => match pull(store, reference, settings, Patience::Little) {
            Ok(image) => return Some(image),
            Err(error) => {
                ui::notice(format_args!(
                    "cannot update {reference}, so the stored image runs: {error}"
                ));
                tag.failed_now()
            }
        },
        Err(error) => {
            ui::detail(format_args!("cannot check {reference}: {error}"));
            tag.failed_now()
        }
    };
    if let Err(error) = tag.save(store, reference, image.digest) {
        ui::detail(error);
    }
    None
}

fn lock(store: &Store, reference: &Reference) -> Result<Lock> {
    store.lock_pointer(&tag::name(reference), format_args!("pulling {reference}"))
}

/// The caller holds the reference's lock.
fn pull(
    store: &Store,
    reference: &Reference,
    settings: &Settings,
    patience: Patience,
) -> Result<Image> {
    let name = tag::name(reference);
    let (tag, image) = match reference {
        Reference::Local(local) => {
            let tag = Tag::of_local(local);
            let (source, manifest) = local::open(local)?;
            let budget = Budget::new(settings.max_image_size);
            (tag, install(store, &source, &manifest, &name, &budget)?)
        }
        Reference::Registry(_) if settings.offline => {
            return Err(Error::new("--offline forbids registry traffic")
                .hint("run once without --offline, or fetch it beforehand with `boks --pull`"));
        }
        Reference::Registry(remote) => {
            let (top, image) = from_registry(store, remote, &name, settings, patience)?;
            (Tag::checked_now(top), image)
        }
    };
    tag.save(store, reference, image.digest)?;
    Ok(image)
}

/// The digest of the first document, and the image.
fn from_registry(
    store: &Store,
    remote: &Remote,
    name: &str,
    settings: &Settings,
    patience: Patience,
) -> Result<(Digest, Image)> {
    let too_big = std::cell::Cell::new(false);
    let client = settings.engine.map(Client::find).transpose()?;
    let download = |endpoint: &Endpoint, budget: &Budget| {
        let repository = Repository::new(endpoint, patience)?;
        let top = repository.document(&remote.version)?;
        let digest = Digest::of(&top);
        if let Version::Digest(wanted) = remote.version {
            digest.must_be(wanted)?;
        }
        let manifest = Manifest::resolve(&repository, &top)?;
        Ok((
            digest,
            install(store, &repository, &manifest, name, budget)?,
        ))
    };
    let attempt = |endpoint: &Endpoint| {
        let budget = Budget::new(settings.max_image_size);
        let pulled = match &client {
            Some(client) => engine::pull(client, store, endpoint, remote, &budget),
            None => download(endpoint, &budget),
        };
        too_big.set(budget.is_exceeded());
        pulled
    };
    first_success(remote, settings, attempt, || too_big.get())
}

/// Tries each mirror and then the registry, unless a failure `is_final`.
fn first_success<T>(
    remote: &Remote,
    settings: &Settings,
    attempt: impl Fn(&Endpoint) -> Result<T>,
    is_final: impl Fn() -> bool,
) -> Result<T> {
    let mut failures = Vec::new();
    for mirror in Endpoint::mirrors(remote, settings)? {
        match attempt(&mirror) {
            Err(error) if !is_final() => {
                let failure = format!("the mirror {} failed: {error}", mirror.host);
                ui::detail(&failure);
                failures.push(failure);
            }
            result => return result,
        }
    }
    attempt(&Endpoint::upstream(remote, settings))
        .map_err(|error| failures.into_iter().fold(error, Error::hint))
}
