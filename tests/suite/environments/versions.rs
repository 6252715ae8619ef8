//! An environment's name, and the versions in it as its image moves.

use super::{Scene, base};
use crate::support::Run;
use crate::support::fixture::Outcome;
use crate::support::oci::Layer;

/// A package that does not install on an image that has `/broken`.
const PACKAGE: &str = "true; ! test -e /broken";

impl Scene {
    fn that_follows_tags() -> Self {
        let scene = Self::new();
        scene.configure("", "[global]\nfreshness = '0s'");
        scene
    }

    fn move_base(&self, file: &str) {
        let image = base().layer(
            Layer::new()
                .file(file, "")
                .file("data/kept", format!("{file}\n")),
        );
        self.registry.push("base:latest", &image);
    }

    fn while_latest_is(&self, version: u8, args: &[&str]) -> Outcome {
        let mut command = self.fixture.boks(args);
        command
            .env("PIP_INDEX_URL", format!("http://127.0.0.1/{version}"))
            .run()
    }

    /// Prints which image it is, and which version.
    fn run(&self, tag: &str, latest: u8) -> Outcome {
        let tool = format!("sh{tag}:{PACKAGE}");
        self.while_latest_is(latest, &[&tool, "-c", "cat /data/kept /boks/pip/versions"])
    }
}

#[test]
fn the_name_covers_the_request_and_the_digest_but_not_the_tag() {
    let scene = Scene::that_follows_tags();
    scene.registry.push("base:same", &base());
    let count_after = |tool: &str| {
        scene.sh(tool, ":").run().ok();
        scene.environments().len()
    };
    assert_eq!(count_after("sh:true,pwd"), 1);
    assert_eq!(count_after("sh@same:pwd,true,pwd"), 1);
    assert_eq!(count_after("sh:true"), 2);
    scene.move_base("moved");
    assert_eq!(count_after("sh:true"), 3);
    let name = scene.environments()[0]["name"].to_string();
    assert!(name.starts_with("\"boks-env-"), "{name}");
}

#[test]
fn a_moved_base_gets_the_same_versions_until_they_are_updated() {
    let scene = Scene::that_follows_tags();
    assert_eq!(scene.run("", 1).ok(), "kept\n1\n");
    scene.move_base("moved");
    assert_eq!(scene.run("", 2).ok(), "moved\n1\n");
    std::fs::remove_dir_all(scene.fixture.store()).unwrap();
    assert_eq!(scene.run("", 2).ok(), "moved\n1\n");

    scene
        .while_latest_is(3, &["--update", &format!("sh:{PACKAGE}")])
        .ok();
    assert_eq!(scene.run("", 4).ok(), "moved\n3\n");
    scene.while_latest_is(5, &["--update"]).ok();
    assert_eq!(scene.run("", 6).ok(), "moved\n5\n");
    assert_eq!(scene.environments().len(), 1);

    // An update also reaches what is not built at that moment.
    scene.fixture.boks(["--clean"]).run().ok();
    scene.while_latest_is(7, &["--update"]).ok();
    assert_eq!(scene.run("", 8).ok(), "moved\n8\n");
}

#[test]
fn a_tag_that_only_reused_an_environment_keeps_its_versions_too() {
    let scene = Scene::that_follows_tags();
    scene.registry.push("base:first", &base());
    scene.run("@first", 1).ok();
    scene.run("", 2).ok();
    scene.move_base("moved");
    assert_eq!(scene.run("", 2).ok(), "moved\n1\n");
}

#[test]
fn the_previous_environment_runs_when_the_rebuild_fails() {
    let scene = Scene::that_follows_tags();
    scene.run("", 1).ok();
    scene.move_base("broken");
    let first = scene
        .run("", 2)
        .fails(0, &["the previous one runs", "--update"]);
    assert_eq!(first.stdout, "kept\n1\n");
    let second = scene.run("", 2);
    assert_eq!((&*second.stdout, &*second.stderr), ("kept\n1\n", ""));
    scene
        .while_latest_is(2, &["--update"])
        .fails(125, &["pip failed"]);
    assert_eq!(scene.run("", 2).ok(), "kept\n1\n");
    scene.move_base("mended");
    scene.while_latest_is(2, &["--update"]).ok();
    assert_eq!(scene.run("", 3).ok(), "mended\n2\n");
}

#[test]
fn a_symlink_in_place_of_the_versions_is_not_followed() {
    let scene = Scene::new();
    let secret = scene.fixture.write("secret", "s3cret");
    let script = format!("#!/bin/sh\nln -s {} /boks/pip/versions", secret.display());
    let layer = Layer::new()
        .host_programs("ln")
        .executable("bin/python3", script);
    scene.registry.push("base:latest", &base().layer(layer));
    scene.sh("sh:a", ":").run().fails(0, &["leads outside"]);
    assert!(!scene.fixture.home.join(".local/share/boks/locks").exists());
}
