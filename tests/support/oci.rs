//! Images made from a list of entries, as an OCI layout, as an archive or for a mock registry.
//!
//! `Image::probe().layer(Layer::new().file("etc/motd", "hello")).layout(&fixture, "image")`

mod layer;
mod programs;
mod tree;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use layer::{Layer, MTIME, gzip};
pub use tree::{MOUNT_POINTS, walk};

use super::Fixture;
use super::fixture::probe_binary;

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// This machine's, as images name it.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "x86_64") {
    "amd64"
} else {
    "arm64"
};

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() })
}

#[derive(Clone)]
pub struct Image {
    /// The whole config file, for tests that make it lie.
    pub config: Value,
    /// As they are served.
    pub layers: Vec<Vec<u8>>,
}

impl Image {
    /// An image with no layers.
    pub fn scratch() -> Self {
        let config = json!({
            "os": "linux",
            "architecture": ARCHITECTURE,
            "config": {},
            "rootfs": { "type": "layers", "diff_ids": [] },
        });
        let layers = Vec::new();
        Self { config, layers }
    }

    /// One layer with `/bin/probe`, which is on its PATH.
    pub fn probe() -> Self {
        static PROBE: OnceLock<Image> = OnceLock::new();
        let make = || {
            let probe = std::fs::read(probe_binary()).unwrap();
            Self::scratch()
                .layer(Layer::new().dir("bin").executable("bin/probe", probe))
                .set("Env", ["PATH=/usr/bin:/bin"])
        };
        PROBE.get_or_init(make).clone()
    }

    /// Adds a gzip layer.
    pub fn layer(self, layer: Layer) -> Self {
        let tar = layer.tar();
        self.blob(&tar, gzip(&tar))
    }

    /// Adds a layer that is served as `blob` and decompresses to `tar`.
    pub fn blob(mut self, tar: &[u8], blob: Vec<u8>) -> Self {
        let diff_ids = self.config["rootfs"]["diff_ids"].as_array_mut().unwrap();
        diff_ids.push(digest(tar).into());
        self.layers.push(blob);
        self
    }

    /// Sets `Env`, `Entrypoint`, `Cmd`, `Labels`, `WorkingDir` or `User`.
    pub fn set(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self.config["config"][key] = json!(value);
        self
    }

    pub fn manifest(&self) -> Value {
        let layers: Vec<_> = self
            .layers
            .iter()
            .map(|blob| descriptor(LAYER, blob))
            .collect();
        json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": descriptor(CONFIG, self.config.to_string().as_bytes()),
            "layers": layers,
        })
    }

    /// Of the manifest.
    pub fn digest(&self) -> String {
        digest(self.manifest().to_string().as_bytes())
    }

    /// The manifest, the config and the layers, by digest.
    pub fn blobs(&self) -> BTreeMap<String, Vec<u8>> {
        let documents = [&self.manifest(), &self.config].map(|json| json.to_string().into_bytes());
        let blobs = documents.into_iter().chain(self.layers.iter().cloned());
        blobs.map(|blob| (digest(&blob), blob)).collect()
    }

    /// Writes an OCI layout to `ROOT/name`, outside the home, and gives its reference.
    pub fn layout(&self, fixture: &Fixture, name: &str) -> String {
        let folder = fixture.root().join(name);
        for (file, content) in self.layout_files() {
            fixture.write(folder.join(file), content);
        }
        format!("oci:{}", folder.display())
    }

    /// The same as a tar file.
    pub fn oci_archive(&self, fixture: &Fixture, name: &str) -> String {
        format!(
            "oci-archive:{}",
            archive(fixture, name, self.layout_files())
        )
    }

    /// What `docker save example:latest` would write.
    pub fn docker_archive(&self, fixture: &Fixture, name: &str) -> String {
        let layers: Vec<_> = (0..self.layers.len())
            .map(|n| format!("{n}/layer.tar"))
            .collect();
        let list =
            json!([{ "Config": "c.json", "RepoTags": ["example:latest"], "Layers": layers }]);
        let mut files: Vec<_> = layers.into_iter().zip(self.layers.clone()).collect();
        files.push(("c.json".into(), self.config.to_string().into()));
        files.push(("manifest.json".into(), list.to_string().into()));
        format!("docker-archive:{}", archive(fixture, name, files))
    }

    fn layout_files(&self) -> Vec<(String, Vec<u8>)> {
        let mut entry = descriptor(MANIFEST, self.manifest().to_string().as_bytes());
        entry["annotations"] = json!({ "org.opencontainers.image.ref.name": "latest" });
        let index = json!({ "schemaVersion": 2, "manifests": [entry] });
        let place =
            |(digest, blob): (String, _)| (format!("blobs/{}", digest.replace(':', "/")), blob);
        let mut files: Vec<_> = self.blobs().into_iter().map(place).collect();
        files.push((
            "oci-layout".into(),
            r#"{"imageLayoutVersion":"1.0.0"}"#.into(),
        ));
        files.push(("index.json".into(), index.to_string().into()));
        files
    }
}

fn archive(fixture: &Fixture, name: &str, files: Vec<(String, Vec<u8>)>) -> String {
    let add = |tar: Layer, (name, content): (String, _)| tar.file(&name, content);
    let tar = files.into_iter().fold(Layer::new(), add).tar();
    let file = fixture.write(fixture.root().join(name), tar);
    file.display().to_string()
}
