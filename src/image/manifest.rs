//! From a source's first document to the layers and config of this machine's image.

use std::collections::BTreeMap;
use std::io::Read;

use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use serde::Deserialize;

use super::digest::{Blob, Verified};
use super::limits::{check_document_size, check_layer_count, read_document};
use super::platform::Platform;
use super::{Config, Digest, excerpt};
use crate::error::{Context, Error, Result};

pub const MEDIA_TYPES: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];

/// Old versions of Docker wrote the last two.
const CONFIG_TYPES: [&str; 4] = [
    IMAGE_CONFIG_MEDIA_TYPE,
    IMAGE_DOCKER_CONFIG_MEDIA_TYPE,
    "application/octet-stream",
    "",
];

/// How many documents are read in search of one image, however its indexes nest.
const MAX_DOCUMENTS: usize = 16;

/// Somewhere that images come from. Nothing that it gives is trusted.
pub trait Source: Sync {
    fn manifest(&self, digest: Digest) -> Result<Vec<u8>>;
    fn blob(&self, blob: Blob) -> Result<Box<dyn Read + Send + '_>>;
}

/// An index or a manifest, in OCI's format or Docker's.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    schema_version: u32,
    media_type: Option<String>,
    pub manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    media_type: String,
    pub digest: String,
    size: u64,
    pub platform: Option<Platform>,
    artifact_type: Option<String>,
    pub annotations: Option<Names>,
}

/// The annotations by which a layout names its images.
#[derive(Deserialize)]
pub struct Names {
    #[serde(rename = "org.opencontainers.image.ref.name")]
    pub tag: Option<String>,
}

impl Descriptor {
    /// Of an index's entry: it is no signature, bill of materials or unknown format.
    pub fn may_be_image(&self) -> bool {
        let kind = self.artifact_type.as_deref().unwrap_or_default();
        MEDIA_TYPES.contains(&&*self.media_type) && CONFIG_TYPES.contains(&kind)
    }

    fn blob(&self) -> Result<Blob> {
        Ok(Blob {
            digest: self.digest.parse()?,
            size: self.size,
        })
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let document: Self = serde_json::from_slice(bytes).context(|| "malformed manifest")?;
        if document.schema_version != 2 {
            let version = document.schema_version;
            return Err(Error::new(format!(
                "manifests of schema version {version} are not supported"
            ))
            .hint("push the image again with a current tool"));
        }
        // Tools that disagree on which it is would see different images behind one digest.
        let says = |kinds: [&str; 2]| kinds.contains(&document.media_type.as_deref().unwrap_or(""));
        let is_index = document.manifests.is_some()
            || says([OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE]);
        let is_manifest = document.layers.is_some()
            || document.config.is_some()
            || says([OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE]);
        if is_index && is_manifest {
            return Err(Error::new("malformed manifest: it is also an index"));
        }
        Ok(document)
    }
}

/// One image for one platform.
pub struct Manifest {
    pub digest: Digest,
    config: Blob,
    pub layers: Vec<Blob>,
}

impl Manifest {
    /// The image for this machine in `top`, which is an index or the manifest itself.
    pub fn resolve(source: &dyn Source, top: &[u8]) -> Result<Self> {
        Search::new(source).finish(|search| search.document(top))
    }

    /// The same among the entries of an index.
    pub fn choose(source: &dyn Source, entries: Vec<Descriptor>) -> Result<Self> {
        Search::new(source).finish(|search| search.entries(entries))
    }

    fn new(digest: Digest, document: Document) -> Result<Self> {
        let Some(config) = document.config else {
            return Err(Error::new("malformed manifest: it names no config"));
        };
        let kind = &*config.media_type;
        if !CONFIG_TYPES.contains(&kind) {
            let kind = excerpt(kind);
            return Err(Error::new(format!("it is not an image, but {kind:?}")));
        }
        let layers = document.layers.unwrap_or_default();
        check_layer_count(layers.len())?;
        if layers
            .iter()
            .any(|layer| layer.media_type.ends_with("+encrypted"))
        {
            return Err(Error::new("its layers are encrypted")
                .hint("make a plain copy with `skopeo copy --decryption-key`"));
        }
        Ok(Self {
            digest,
            config: config.blob()?,
            layers: layers.iter().map(Descriptor::blob).collect::<Result<_>>()?,
        })
    }

    /// The config, and the digest that each layer must have when decompressed.
    pub fn fetch_config(&self, source: &dyn Source) -> Result<(Config, Vec<Digest>)> {
        let fetch = || -> Result<ConfigFile> {
            check_document_size(self.config.size)?;
            let bytes = read_document(Verified::new(source.blob(self.config)?, self.config))?;
            Ok(serde_json::from_slice(&bytes)?)
        };
        let file = fetch().context(|| "cannot read the image's config")?;
        let platform = Platform {
            os: file.os.unwrap_or_default(),
            architecture: file.architecture.unwrap_or_default(),
            variant: None,
        };
        let stated = !platform.os.is_empty() && !platform.architecture.is_empty();
        if stated && !Platform::host().is_same_family(&platform) {
            return Err(wrong_platform(&[platform.to_string()]));
        }
        if file.rootfs.kind != "layers" {
            let kind = excerpt(&file.rootfs.kind);
            return Err(Error::new(format!(
                "its root is made of {kind:?}, not of layers"
            )));
        }
        let diff_ids = file.rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != self.layers.len() {
            return Err(Error::new(format!(
                "the manifest has {} layers, but the config has {}",
                self.layers.len(),
                diff_ids.len()
            )));
        }
        let run = file.config.unwrap_or_default();
        let config = Config {
            env: run.env.unwrap_or_default(),
            entrypoint: run.entrypoint.unwrap_or_default(),
            cmd: run.cmd.unwrap_or_default(),
            labels: run.labels.unwrap_or_default(),
            working_dir: run.working_dir.filter(|dir| !dir.is_empty()),
            user: run.user.filter(|user| !user.is_empty()),
            exposed_ports: run.exposed_ports.unwrap_or_default().into_keys().collect(),
            volumes: run.volumes.unwrap_or_default().into_keys().collect(),
            stop_signal: run.stop_signal.filter(|signal| !signal.is_empty()),
            shell: run.shell.unwrap_or_default(),
            on_build: run.on_build.unwrap_or_default(),
        };
        let diff_ids = diff_ids.iter().map(|id| id.parse());
        Ok((config, diff_ids.collect::<Result<_>>()?))
    }
}

/// Go writes `null` for whatever is empty, hence the options.
#[derive(Deserialize)]
struct ConfigFile {
    os: Option<String>,
    architecture: Option<String>,
    config: Option<RunConfig>,
    rootfs: RootFs,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RunConfig {
    env: Option<Vec<String>>,
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    working_dir: Option<String>,
    user: Option<String>,
    exposed_ports: Option<BTreeMap<String, serde::de::IgnoredAny>>,
    volumes: Option<BTreeMap<String, serde::de::IgnoredAny>>,
    stop_signal: Option<String>,
    shell: Option<Vec<String>>,
    on_build: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RootFs {
    #[serde(rename = "type")]
    kind: String,
    diff_ids: Option<Vec<String>>,
}

struct Search<'a> {
    source: &'a dyn Source,
    host: Platform,
    fetched: usize,
    /// The platforms that were passed over.
    offered: Vec<String>,
}

impl<'a> Search<'a> {
    fn new(source: &'a dyn Source) -> Self {
        Self {
            source,
            host: Platform::host(),
            fetched: 0,
            offered: Vec::new(),
        }
    }

    fn finish(
        mut self,
        start: impl FnOnce(&mut Self) -> Result<Option<Manifest>>,
    ) -> Result<Manifest> {
        start(&mut self)?.ok_or_else(|| wrong_platform(&self.offered))
    }

    fn document(&mut self, bytes: &[u8]) -> Result<Option<Manifest>> {
        let mut document = Document::parse(bytes)?;
        match document.manifests.take() {
            Some(entries) => self.entries(entries),
            None => Manifest::new(Digest::of(bytes), document).map(Some),
        }
    }

    fn entries(&mut self, entries: Vec<Descriptor>) -> Result<Option<Manifest>> {
        let mut candidates = Vec::new();
        for entry in entries.into_iter().filter(Descriptor::may_be_image) {
            match &entry.platform {
                // It may suit any machine, and is tried last.
                None => candidates.push((None, entry)),
                Some(platform) => match self.host.rank(platform) {
                    Some(rank) => candidates.push((Some(rank), entry)),
                    // Attestations are listed as images for this platform.
                    None if platform.os == "unknown" => {}
                    None => self.offered.push(platform.to_string()),
                },
            }
        }
        // The sort is stable: among equals the first wins, as the specification asks.
        candidates.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
        candidates.truncate(MAX_DOCUMENTS);
        for (_, entry) in candidates {
            self.fetched += 1;
            if self.fetched > MAX_DOCUMENTS {
                return Err(Error::new(format!(
                    "its indexes nest past the limit of {MAX_DOCUMENTS} documents"
                )));
            }
            let blob = entry.blob()?;
            let bytes = read_document(Verified::new(&*self.source.manifest(blob.digest)?, blob))?;
            if let Some(manifest) = self.document(&bytes)? {
                return Ok(Some(manifest));
            }
        }
        Ok(None)
    }
}

fn wrong_platform(offered: &[String]) -> Error {
    let offered = match offered {
        [] => "no platform".into(),
        _ => excerpt(&offered.join(", ")),
    };
    let host = Platform::host();
    Error::new(format!(
        "it is built for {offered}, and this machine is {host}"
    ))
    .hint("choose a tag or an image that is published for this machine")
}
