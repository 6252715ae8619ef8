//! Pulling images, and the store that keeps them.

mod auth;
mod faults;
mod formats;
mod freshness;
mod layers;
mod library;
mod limits;
mod local;
mod manifests;
mod model;
mod references;
mod store;
mod verbs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::oci::{Image, Layer};
use crate::support::{Fixture, Outcome, Run};

/// The root of these layers.
#[track_caller]
fn unpack(fixture: &Fixture, layers: impl IntoIterator<Item = Layer>) -> PathBuf {
    let image = layers.into_iter().fold(Image::scratch(), Image::layer);
    fixture.pull(&image.layout(fixture, "image"))
}

/// Asserts that a pull fails with these phrases, and leaves no image and no draft.
#[track_caller]
fn refuse(fixture: &Fixture, reference: &str, phrases: &[&str]) -> Outcome {
    let images = entries(fixture, "images");
    let outcome = fixture.pull_command(reference).run().fails(125, phrases);
    assert_eq!(entries(fixture, "images"), images);
    assert_eq!(entries(fixture, "drafts"), [""; 0]);
    outcome
}

/// The names in one of the store's folders.
fn entries(fixture: &Fixture, folder: &str) -> Vec<String> {
    names(&fixture.store().join("v1").join(folder))
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = entries.flatten().map(name).collect();
    names.sort();
    names
}

#[track_caller]
fn text(root: &Path, path: &str) -> String {
    fs::read_to_string(root.join(path)).unwrap()
}

/// An image whose `/version` holds `version`.
fn tiny(version: &str) -> Image {
    Image::scratch().layer(Layer::new().file("version", version))
}

/// The same, with the probe.
fn runnable(version: &str) -> Image {
    Image::probe().layer(Layer::new().file("version", version))
}

/// Runs a [`runnable`] image, which prints its version.
fn version_command(fixture: &Fixture, reference: &str) -> Command {
    fixture.boks(["--image", reference, "probe", "cat", "/version"])
}

/// Bytes that do not compress, the same every time.
fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    let states = std::iter::successors(Some(1), next);
    states
        .map(|state| (state >> 56) as u8)
        .take(length)
        .collect()
}
