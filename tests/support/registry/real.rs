//! The real registry and images that `tests/real` prepares.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Fixture, Run};

/// An account whose store is shared with other tests, so that each real image is pulled once.
pub fn account() -> Fixture {
    static STORE: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();
    let fixture = Fixture::new();
    let store = STORE.get_or_init(|| {
        let store = std::env::var("BOKS_TEST_STORE").expect("this runs through `tests/real`");
        fixture.mkdir(store)
    });
    fixture.symlink(store, fixture.store());
    fixture
}

/// The reference of `name`, such as `debian:latest`, in that registry.
pub fn reference(name: &str) -> String {
    let host = std::env::var("BOKS_TEST_REGISTRY").expect("this runs through `tests/real`");
    format!("{host}/{name}")
}

/// The OCI layout of `debian` or `tools`, whose one tag is `latest`.
pub fn layout(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("rootfs-cache")
        .join(name)
}

/// Pushes `source`, in skopeo's notation, as `name`, and gives its reference.
pub fn push(source: &str, name: &str, flags: &[&str]) -> String {
    let reference = reference(name);
    skopeo_copy(source, &format!("docker://{reference}"), flags);
    reference
}

pub fn skopeo_copy(source: &str, destination: &str, flags: &[&str]) {
    let mut skopeo = Command::new("skopeo");
    skopeo
        .args(["copy", "--quiet", "--dest-tls-verify=false"])
        .args(flags);
    skopeo.args([source, destination]).run().ok();
}

/// Runs a script as whoever runs the tests, to prepare something. Any failure in it is fatal.
#[track_caller]
pub fn prepare(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script]);
    shell.current_dir(folder).run().ok()
}
