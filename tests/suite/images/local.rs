//! Images in files.

use serde_json::{Value, json};

use super::*;

#[test]
fn an_unchanged_source_is_not_read_again_and_a_changed_one_is() {
    let fixture = Fixture::new();
    for write in [Image::layout, Image::oci_archive, Image::docker_archive] {
        let reference = write(&runnable("old"), &fixture, "source");
        assert_eq!(version_command(&fixture, &reference).run().ok(), "old");
        let warm = version_command(&fixture, &reference).run();
        assert_eq!((&*warm.stdout, &*warm.stderr), ("old", ""));
        write(&runnable("new"), &fixture, "source");
        assert_eq!(version_command(&fixture, &reference).run().ok(), "new");
        fixture.sh("rm -r ../../source; boks --prune 0s").run().ok();
        version_command(&fixture, &reference)
            .run()
            .fails(125, &["cannot load", "No such file"]);
    }
}

#[test]
fn a_relative_path_starts_where_boks_does() {
    let fixture = Fixture::new();
    for name in ["a", "b"] {
        runnable(name).layout(&fixture, &format!("{name}/image"));
    }
    for name in ["a", "b", "a"] {
        let mut command = version_command(&fixture, "oci:image");
        assert_eq!(
            command.current_dir(fixture.root().join(name)).run().ok(),
            name
        );
    }
}

#[test]
fn a_layout_with_several_images_needs_a_tag_or_a_digest() {
    let fixture = Fixture::new();
    let index = fixture.root().join("image/index.json");
    let mut entries = ["one", "example.org/tool:two"].map(|name| {
        tiny(name).layout(&fixture, "image");
        let mut written: Value = serde_json::from_str(&fixture.read(&index)).unwrap();
        let mut entry = written["manifests"][0].take();
        entry["annotations"]["org.opencontainers.image.ref.name"] = name.into();
        entry
    });
    fixture.write(
        &index,
        json!({ "schemaVersion": 2, "manifests": entries }).to_string(),
    );
    let layout = format!("oci:{}", index.parent().unwrap().display());
    refuse(&fixture, &layout, &["example.org/tool:two one"]);
    let version = |suffix: &str| text(&fixture.pull(&format!("{layout}:{suffix}")), "version");
    assert_eq!([version("one"), version(&tiny("one").digest())], ["one"; 2]);
    assert_eq!(
        [version("two"), version("example.org/tool:two")],
        ["example.org/tool:two"; 2]
    );

    let mut forget_name = |number: usize| {
        entries[number]["annotations"].take();
        fixture.write(
            &index,
            json!({ "schemaVersion": 2, "manifests": entries }).to_string(),
        );
    };
    forget_name(0);
    assert_eq!(
        text(&fixture.pull(&layout), "version"),
        "example.org/tool:two"
    );
    forget_name(1);
    refuse(
        &fixture,
        &layout,
        &["none has a name", &tiny("example.org/tool:two").digest()],
    );
}

#[test]
fn the_wrong_kind_of_file_is_named_as_such() {
    let (fixture, image) = (Fixture::new(), tiny("1"));
    let oci = image.oci_archive(&fixture, "oci.tar");
    refuse(
        &fixture,
        &oci.replace("oci-archive", "docker-archive"),
        &["try oci-archive:"],
    );
    refuse(
        &fixture,
        &oci.replace("oci-archive", "oci"),
        &["a layout's folder"],
    );
    let docker = image.docker_archive(&fixture, "docker.tar");
    refuse(&fixture, &format!("{docker}:other"), &["example:latest"]);
    fixture.pull(&format!("{docker}:docker.io/library/example:latest"));

    fixture.write("packed.tgz", crate::support::oci::gzip(&noise(2000)));
    refuse(
        &fixture,
        "docker-archive:packed.tgz",
        &["decompress it first"],
    );
    fixture.sh("mkfifo fifo").run().ok();
    refuse(&fixture, "oci-archive:fifo", &["not a regular file"]);
}

#[test]
fn a_damaged_blob_in_a_layout_is_refused() {
    let (fixture, image) = (Fixture::new(), tiny("1"));
    let reference = image.layout(&fixture, "image");
    let blob = crate::support::oci::digest(&image.layers[0]).replace(':', "/");
    fixture.write(
        fixture.root().join("image/blobs").join(blob),
        noise(image.layers[0].len()),
    );
    refuse(&fixture, &reference, &["wrong digest"]);
}
