//! The real registry as a mirror that has the locally built images under the index's names.

use std::sync::OnceLock;

use super::real;
use crate::support::Fixture;
use crate::support::oci::{Image, Layer};

/// Has `fixture` pull from that mirror. `rest` is more of its `boks.toml`.
pub fn configure(fixture: &Fixture, rest: &str) {
    static SERVED: OnceLock<()> = OnceLock::new();
    SERVED.get_or_init(|| {
        serve("debian", "library/debian:trixie-slim", &[]);
        for name in [
            "python:3.12-slim",
            "python:3.14-slim",
            "node:24-slim",
            "ruby:4.0-slim",
        ] {
            serve("languages", &format!("library/{name}"), &[]);
        }
        let jq = Layer::new().host_programs("jq").symlink("jq", "bin/jq");
        let jq = Image::scratch().layer(jq).layout(fixture, "jq-image");
        real::push(&jq, "jqlang/jq:latest", &[]);
    });
    let host = real::reference("");
    let mirror = format!("mirrors = ['{}']", host.trim_end_matches('/'));
    fixture.config(format!(
        "[registries.'docker.io']\n{mirror}\n[registries.'ghcr.io']\n{mirror}\n{rest}"
    ));
}

/// Pushes one of the locally built images as `name`. `flags` are skopeo's.
pub fn serve(image: &str, name: &str, flags: &[&str]) {
    let source = format!("oci:{}:latest", real::layout(image).display());
    real::push(&source, name, flags);
}
