//! Choosing an image in an index, and believing nothing that a registry claims.

use serde_json::{Value, json};

use super::*;
use crate::support::oci::{self, ARCHITECTURE, INDEX, MANIFEST};
use crate::support::registry::{Registry, Server};

/// Serves `document`, and describes it for `platform`, which is `OS/ARCHITECTURE[/VARIANT]` or empty.
fn entry(registry: &Registry, document: &Value, platform: &str) -> Value {
    registry.push_document("tool:part", document);
    let media_type = document["mediaType"].as_str().unwrap();
    let mut entry = oci::descriptor(media_type, document.to_string().as_bytes());
    for (key, value) in ["os", "architecture", "variant"]
        .iter()
        .zip(platform.split_terminator('/'))
    {
        entry["platform"][key] = value.into();
    }
    entry
}

fn image_entry(registry: &Registry, platform: &str) -> Value {
    registry.push("tool:part", &tiny(platform));
    entry(registry, &tiny(platform).manifest(), platform)
}

fn index(entries: &[Value]) -> Value {
    json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": entries })
}

#[test]
fn an_index_gives_this_machines_image_or_lists_what_it_has() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let native = format!("linux/{ARCHITECTURE}");
    let others = ["unknown/unknown", &format!("{native}/v99"), "linux/s390x"];
    let mut entries = others
        .map(|platform| image_entry(&registry, platform))
        .to_vec();
    let foreign = registry.push_document("tool:foreign", &index(&entries));
    let outcome = refuse(&fixture, &foreign, &[&format!("{native}/v99, linux/s390x")]);
    assert!(!outcome.stderr.contains("unknown"));

    let mut signature = entry(&registry, &json!({ "mediaType": MANIFEST }), &native);
    signature["artifactType"] = "application/vnd.example.signature".into();
    entries.extend([signature, image_entry(&registry, &native)]);
    let flat = index(&entries);
    let nested = index(&[
        entry(&registry, &index(&entries[..3]), ""),
        entry(&registry, &flat, ""),
    ]);
    for (tag, document) in [("tool:flat", &flat), ("tool:nested", &nested)] {
        let root = fixture.pull(&registry.push_document(tag, document));
        assert_eq!(text(&root, "version"), native);
    }

    let deep = (0..20).fold(flat, |inner, _| index(&[entry(&registry, &inner, "")]));
    refuse(
        &fixture,
        &registry.push_document("tool:deep", &deep),
        &["nest past the limit"],
    );
}

#[test]
fn dockers_formats_are_asked_for_and_read() {
    let (fixture, registry, image) = (Fixture::new(), Registry::start(), tiny("docker"));
    let [manifest_type, list_type] = ["v2", "list.v2"]
        .map(|name| format!("application/vnd.docker.distribution.manifest.{name}+json"));
    registry.push("tool:oci", &image);
    let mut manifest = image.manifest();
    manifest["mediaType"] = manifest_type.clone().into();
    manifest["config"]["mediaType"] = "application/vnd.docker.container.image.v1+json".into();
    let mut list = index(&[entry(
        &registry,
        &manifest,
        &format!("linux/{ARCHITECTURE}"),
    )]);
    list["mediaType"] = list_type.clone().into();
    let root = fixture.pull(&registry.push_document("tool:docker", &list));
    assert_eq!(text(&root, "version"), "docker");
    let requests = registry.take_requests();
    for wanted in [INDEX, MANIFEST, &manifest_type, &list_type] {
        assert!(requests[0].header("accept").unwrap().contains(wanted));
    }
}

#[test]
fn what_is_no_image_for_this_machine_is_refused() {
    let (fixture, registry, image) = (Fixture::new(), Registry::start(), tiny("1"));
    registry.push("tool:good", &image);
    let cases = [
        (
            "/config/mediaType",
            json!("application/vnd.cncf.helm.config.v1+json"),
            "not an image",
        ),
        ("/mediaType", json!(INDEX), "also an index"),
        (
            "/layers/0/mediaType",
            json!("application/vnd.oci.image.layer.v1.tar+gzip+encrypted"),
            "encrypted",
        ),
        ("/schemaVersion", json!(1), "schema version 1"),
        ("/layers/0/digest", json!("sha256:../../x"), "hexadecimal"),
        ("/layers/0/size", json!(-1), "malformed manifest"),
        ("/layers/0/size", json!(10), "wrong size"),
        ("/layers/0/size", json!(100_000), "wrong size"),
        ("/layers", json!([]), "the config has 1"),
    ];
    for (place, value, cause) in cases {
        let mut manifest = image.manifest();
        *manifest.pointer_mut(place).unwrap() = value;
        refuse(
            &fixture,
            &registry.push_document("tool:bad", &manifest),
            &[cause],
        );
    }
    let mut listed = entry(&registry, &image.manifest(), "");
    listed["size"] = 1.into();
    refuse(
        &fixture,
        &registry.push_document("tool:bad", &index(&[listed])),
        &["wrong size"],
    );
    let mut unknown = image.clone();
    unknown.config["rootfs"]["type"] = "slices".into();
    refuse(
        &fixture,
        &registry.push("tool:bad", &unknown),
        &["not of layers"],
    );

    let mut foreign = image;
    foreign.config["architecture"] = "s390x\x1b[2J".into();
    let outcome = refuse(
        &fixture,
        &registry.push("tool:bad", &foreign),
        &["linux/s390x"],
    );
    assert!(!outcome.stderr.contains('\x1b'));
}

#[test]
fn content_that_does_not_match_its_digest_is_refused() {
    let (fixture, registry, image) = (Fixture::new(), Registry::start(), tiny("honest"));
    let pinned = format!("{}/tool@{}", registry.host(), image.digest());
    let listed = index(&[entry(&registry, &image.manifest(), "")]);
    let listed = registry.push_document("tool:listed", &listed);
    for (digest, mut blob) in image.blobs() {
        registry.push("tool:1", &image);
        let middle = blob.len() / 2;
        blob[middle] ^= 1;
        registry.put(&digest, blob);
        for reference in [&pinned, &listed] {
            refuse(&fixture, reference, &["wrong digest", &digest]);
        }
        assert_eq!(entries(&fixture, "layers"), [""; 0]);
    }
    registry.push("tool:1", &image);
    assert_eq!(text(&fixture.pull(&pinned), "version"), "honest");
}

#[test]
fn a_lying_digest_header_does_not_choose_the_name_in_the_store() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let (liar, victim) = (tiny("liar"), tiny("victim").digest());
    registry.intercept(move |_, answer| answer.header("Docker-Content-Digest", &*victim));
    fixture.pull(&registry.push("tool:1", &liar));
    assert_eq!(
        entries(&fixture, "images"),
        [&liar.digest()["sha256:".len()..]]
    );
}

#[test]
fn a_borrowed_diff_id_is_refused_whether_or_not_the_layer_is_stored() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    fixture.pull(&registry.push("tool:owner", &tiny("owner")));
    let mut borrower = tiny("other");
    borrower.config["rootfs"] = tiny("owner").config["rootfs"].clone();
    let borrower = registry.push("tool:borrower", &borrower);
    refuse(
        &fixture,
        &borrower,
        &["not the layer that the image's config names"],
    );
    fixture.pull(&registry.push("tool:other", &tiny("other")));
    refuse(
        &fixture,
        &borrower,
        &["not the layer that the image's config names"],
    );
}

#[test]
fn a_layers_own_urls_are_never_visited() {
    let (fixture, registry, image) = (Fixture::new(), Registry::start(), tiny("1"));
    let elsewhere = Server::start(|_| crate::support::registry::Response::new(200));
    registry.push("tool:1", &image);
    let mut manifest = image.manifest();
    manifest["layers"][0]["digest"] = oci::digest(b"absent").into();
    manifest["layers"][0]["urls"] = json!([format!("http://{}/layer", elsewhere.host())]);
    refuse(
        &fixture,
        &registry.push_document("tool:foreign", &manifest),
        &["404"],
    );
    assert!(elsewhere.take_requests().is_empty());
}

#[test]
fn a_registrys_warning_is_shown_once() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let listed = index(&[image_entry(&registry, "")]);
    registry.intercept(|_, answer| answer.header("Warning", "299 - \"deprecated\""));
    let outcome = fixture
        .pull_command(&registry.push_document("tool:1", &listed))
        .run();
    assert_eq!(outcome.stderr.matches("warns: \"deprecated\"").count(), 1);
    outcome.ok();
}
