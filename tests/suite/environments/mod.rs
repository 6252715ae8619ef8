//! The builder and composition, with shell scripts in place of the package managers.
//! `tests/real-suite` has the real ones.

mod composition;
mod index;
mod lists;
mod steps;
mod versions;

use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::oci::{Image, Layer};
use crate::support::registry::Registry;
use crate::support::{Fixture, Run};

/// Runs each package's name as a line of shell.
const APK: &str = r#"#!/bin/sh
shift 3
for line; do eval "$line" || exit 1; done
"#;

/// Stands in for the driver. The latest version of everything is the end of the mirror's address.
const PYTHON: &str = r#"#!/bin/sh
shift 2
cd "$PYTHONUSERBASE"
for line; do eval "$line" || exit 1; done
cat /boks/input/requirements* >listed 2>/dev/null
cat /boks/input/recorded >versions 2>/dev/null || echo "${PIP_INDEX_URL##*/}" >versions
"#;

const PROGRAMS: &str = "cat chmod env ls mkdir rm sh sleep";

/// An image with a shell, a few of its tools, and those two.
fn base() -> Image {
    static BASE: OnceLock<Image> = OnceLock::new();
    let build = || {
        let layer = Layer::new()
            .host_programs(PROGRAMS)
            .executable("bin/apk", APK)
            .executable("bin/python3", PYTHON)
            .file("data/old/file", "old\n")
            .file("data/kept", "kept\n");
        Image::scratch().layer(layer).set("Env", ["PATH=/bin"])
    };
    BASE.get_or_init(build).clone()
}

/// An account whose tool `sh` is the shell of `base:latest`, and takes packages from pip.
struct Scene {
    fixture: Fixture,
    registry: Registry,
}

impl Scene {
    fn new() -> Self {
        let (fixture, registry) = (Fixture::new(), Registry::start());
        let scene = Self { fixture, registry };
        scene.registry.push("base:latest", &base());
        scene.configure("", "");
        scene
    }

    /// `entry` is more of `sh`'s, and `rest` more of the file.
    fn configure(&self, entry: &str, rest: &str) {
        let host = self.registry.host();
        self.fixture.config(format!(
            "[tools.sh]\nimage = '{host}/base'\ncommand = 'sh'\nprovider = 'pip'\n{entry}\n{rest}"
        ));
    }

    /// Has apk run `line` on the image.
    fn change_root(&self, line: &str) {
        self.configure(&format!("packages = ['''apk:{line}''']"), "");
    }

    /// `boks WORDS -c SCRIPT`.
    fn sh(&self, words: &str, script: &str) -> Command {
        let mut command = self.fixture.boks(shlex::split(words).unwrap());
        command.args(["-c", script]);
        command
    }

    fn environments(&self) -> Vec<Value> {
        let list = self.fixture.boks(["--list", "--json"]).run().ok();
        let list: Value = serde_json::from_str(&list).unwrap();
        list["environments"].as_array().unwrap().clone()
    }

    fn drafts(&self) -> usize {
        let drafts = self.fixture.store().join("v1/drafts");
        drafts.read_dir().unwrap().count()
    }
}
