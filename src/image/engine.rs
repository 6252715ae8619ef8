//! Images that podman or docker pulls. The store gets a copy, since plans are made from the files.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::Path;

use super::install::install;
use super::layer::{self, Layer};
use super::limits::Budget;
use super::registry::Endpoint;
use super::tag::Tag;
use super::{Digest, Format, Image, Local, Reference, Remote, Tree, local};
use crate::engine::{Client, Kind};
use crate::error::{Context, Result};
use crate::store::{Store, draft_error};
use crate::ui;

/// Gives the engine's id of the image, which stands in for the registry's digest, and the image.
pub(super) fn pull(
    client: &Client,
    store: &Store,
    endpoint: &Endpoint,
    remote: &Remote,
    budget: &Budget,
) -> Result<(Digest, Image)> {
    let reference = Reference::Registry(remote.clone());
    let source = Reference::Registry(Remote {
        registry: endpoint.host.clone(),
        repository: endpoint.repository.clone(),
        version: remote.version.clone(),
    });
    let source = source.to_string();
    let mut pull = client.command(["pull"]);
    if client.kind == Kind::Podman && endpoint.may_be_plain() {
        pull.arg("--tls-verify=false");
    }
    if io::stderr().is_terminal() {
        ui::notice(format_args!("{} pulls {source}", client.kind.name()));
    }
    client.finish(pull.args(["--quiet", &source]))?;
    let id = client.ask(["image", "inspect", "--format={{.Id}}", &source])?;
    let top = format!("sha256:{}", id.trim_start_matches("sha256:")).parse()?;

    let image = match Tag::follow(store, &reference) {
        Some((tag, image)) if tag.top() == Some(top) => image,
        _ => copy(client, store, &id, &reference.to_string(), budget)?,
    };
    let name = client.announce_image(store, &[image.key()])?;
    client.ask(["tag", &id, &name])?;
    Ok((top, image))
}

fn copy(client: &Client, store: &Store, id: &str, name: &str, budget: &Budget) -> Result<Image> {
    let scratch = store.scratch()?;
    let path = scratch.path().join("image.tar");
    let archive = File::create(&path).map_err(draft_error)?;
    client.finish(client.command(["save", id]).stdout(archive))?;
    let (source, manifest) = local::open(&Local {
        format: Format::DockerArchive,
        path,
        version: None,
    })?;
    install(store, &source, &manifest, name, budget)
}

/// Makes a root of what an engine exported, within the limits of an image.
pub fn unpack_export(archive: &Path, root: &Path) -> Result<()> {
    let unpack = || -> io::Result<()> {
        let (files, budget) = (archive.with_extension("files"), Budget::new(u64::MAX));
        fs::create_dir(&files)?;
        layer::unpack(io::BufReader::new(File::open(archive)?), &files, &budget)?;
        let mut tree = Tree::create(root, &budget)?;
        tree.apply(&Layer::open(&files)?)?;
        tree.finish()?;
        fs::remove_dir_all(files)
    };
    unpack()
        .map_err(draft_error)
        .context(|| "cannot unpack the container's files")
}
