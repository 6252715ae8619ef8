//! The format of `docker save`, which names files instead of digests.

use serde::Deserialize;
use serde_json::json;

use super::{Files, cannot_read, is_named, no_such_image};
use crate::error::{Context, Error, Result};
use crate::image::limits::check_layer_count;
use crate::image::manifest::Manifest;
use crate::image::{Digest, Version};

const LIST: &str = "manifest.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// Hashes the image's files and writes the manifest that the archive lacks.
pub fn manifest(files: &mut Files, version: Option<&Version>) -> Result<Manifest> {
    let list = files.document(LIST).map_err(|error| {
        error.hint("docker-archive: takes what `docker save` writes; try oci-archive:")
    })?;
    let images: Vec<Saved> = serde_json::from_slice(&list).context(|| cannot_read(LIST))?;
    let image = choose(&images, version)?;
    let layers = image.layers.as_deref().unwrap_or_default();
    check_layer_count(layers.len())?;

    let mut describe = |name: &String| -> Result<_> {
        let (digest, size) = Digest::of_stream(files.read(name)?).context(|| cannot_read(name))?;
        files.moved.insert(digest, name.clone());
        Ok(json!({ "digest": digest.to_string(), "size": size }))
    };
    let manifest = json!({
        "schemaVersion": 2,
        "config": describe(&image.config)?,
        "layers": layers.iter().map(describe).collect::<Result<Vec<_>>>()?,
    });
    Manifest::resolve(files, manifest.to_string().as_bytes())
}

fn choose<'a>(images: &'a [Saved], version: Option<&Version>) -> Result<&'a Saved> {
    let names = |image: &Saved| image.repo_tags.clone().unwrap_or_default();
    let wanted = match (images, version) {
        ([only], None) => return Ok(only),
        (_, None) => "latest",
        (_, Some(Version::Tag(tag))) => tag,
        (_, Some(Version::Digest(_))) => {
            return Err(Error::new("this format does not keep digests").hint("name a tag"));
        }
    };
    let is_wanted = |image: &&Saved| names(image).iter().any(|name| is_named(name, wanted));
    match images.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [image] => Ok(image),
        _ => Err(no_such_image(
            wanted,
            &images.iter().flat_map(names).collect::<Vec<_>>(),
        )),
    }
}
