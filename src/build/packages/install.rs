//! Running the package managers.

use std::path::Path;

use super::listing::Listing;
use super::record::{self, Record};
use super::{Effort, Environment, Order, Wanted, provider};
use crate::backend::Exit;
use crate::build::{Builder, Failure, Stage};
use crate::config::spec::Provider;
use crate::error::{Context, Error, Result, Status};
use crate::net::mirrors::{Credentials, User};
use crate::ui;

/// Builds what `environment` lacks of `order`, with the `recorded` versions if there are any.
pub fn rest(
    builder: &Builder,
    order: &Order,
    mut environment: Environment,
    recorded: Option<&Record>,
    effort: Effort,
) -> Result<Environment> {
    let since = match effort {
        Effort::Update(since) => Some(since),
        _ => None,
    };
    let read = order.wanted.iter().map(|wanted| wanted.read(builder));
    let (listings, hashes): (Vec<_>, Vec<_>) = read.collect::<Result<_>>()?;
    let parts = order.wanted.iter().zip(listings).zip(&hashes);
    for ((wanted, mut listing), hash) in parts.skip(environment.results.len()) {
        let description = format!("{wanted} on {}", order.image);
        let versions = recorded.and_then(|record| record.versions.get(&wanted.provider));
        // With hashes, all is pinned already, and pip would want them of the record too.
        let has_hashes = listing.files.values().any(|text| text.contains("--hash"));
        let versions = versions.filter(|_| !(wanted.provider == Provider::Pip && has_hashes));
        if let Some(versions) = versions {
            let name = provider::RECORDED.into();
            listing.files.insert(name, versions.clone());
        }
        let make = |entry: &Path| {
            if effort == Effort::Offline {
                return Err(Error::new("that needs the network, and boks is offline")
                    .hint("run it once without --offline, or fetch it with boks --pull"));
            }
            ui::notice(format_args!("installing {description}"));
            install(builder, wanted, &listing, &environment.stage, entry)
        };
        let built = builder
            .obtain(&environment.next(hash), &description, since, make)
            .context(|| format!("cannot install {description}"))?;
        environment.add(order, built);
    }
    let path = record::path(builder.dirs, order, &hashes);
    let written = environment.record(order).and_then(|new| new.write(&path));
    written.unwrap_or_else(ui::notice);
    Ok(environment)
}

fn install(
    builder: &Builder,
    wanted: &Wanted,
    listing: &Listing,
    on: &Stage,
    entry: &Path,
) -> Result<()> {
    let provider = wanted.provider;
    let credentials = Credentials::of(builder.protection);
    let root = on.base.root.tree().unwrap_or("/".as_ref());
    let user = User::current(builder.dirs.home.as_deref());
    let mirrors = user.mirrors(provider, root, credentials)?;
    let step = provider::step(wanted, listing, on, &mirrors);
    let outcome = match provider::folder(provider) {
        Some(folder) => builder.fill_folder(on, &step, folder, entry),
        None => builder.change_root(on, &step, entry),
    };
    let mut error = match outcome {
        Ok(()) => return Ok(()),
        Err(Failure::Command {
            exit: Exit::Code(provider::NO_MANAGER),
            ..
        }) => return Err(no_manager(provider, on)),
        Err(Failure::Other(error)) if error.status() == Status::NotFound => {
            return Err(no_manager(provider, on));
        }
        Err(Failure::Other(error)) => return Err(error),
        Err(failure) => failure.into_error(provider.name()),
    };
    if mirrors.has_credentials && credentials == Credentials::Withhold {
        error = error.hint(
            "your mirror's credentials were withheld; to give them to builds, and so to the \
             packages' own scripts, set mirror_credentials = true under [global]",
        );
    }
    if listing.files.contains_key(provider::RECORDED) {
        error =
            error.hint("these were the versions recorded earlier; boks --update resolves again");
    }
    Err(error)
}

fn no_manager(provider: Provider, on: &Stage) -> Error {
    let needed = match provider {
        Provider::Pip => "Python with pip",
        Provider::Npm => "Node.js with npm",
        Provider::Gem => "Ruby with Bundler",
        Provider::Apt => "apt-get",
        Provider::Apk => "apk",
    };
    match on.root_part {
        Some(_) => Error::new(format!("the image has no {needed}"))
            .hint("use an image that has, or the provider of a package manager that this one has"),
        None => Error::new(format!("this machine has no {needed}"))
            .hint("install that, or leave out @host to use an image"),
    }
}
