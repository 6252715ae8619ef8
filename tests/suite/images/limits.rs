//! Input past a limit is refused, under a cap on memory.

use boks::image::limits::Budget;

use super::*;
use crate::support::oci::gzip;
use crate::support::registry::{Body, Registry, Response};

/// The cap counts each thread's whole stack too.
#[track_caller]
fn refuse_capped(fixture: &Fixture, reference: &str, cause: &str) {
    let script = format!("ulimit -d 65536; boks --pull --image {reference}");
    fixture.sh(&script).run().fails(125, &[cause]);
    assert_eq!(
        [entries(fixture, "images"), entries(fixture, "drafts")],
        [[""; 0]; 2]
    );
}

#[test]
fn endless_answers_are_cut_off() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let reference = registry.push("tool:1", &tiny("1"));
    registry.intercept(|_, answer| answer.delivered(Body::Endless));
    refuse_capped(&fixture, &reference, "limit of 8 MiB");

    registry.intercept(|_, _| Response::new(403).delivered(Body::Endless));
    refuse_capped(&fixture, &reference, "403");

    let realm = format!("Bearer realm=\"http://{}/token\"", registry.host());
    registry.intercept(move |request, _| match request.path.starts_with("/token") {
        true => Response::new(200).delivered(Body::Endless),
        false => Response::new(401).header("WWW-Authenticate", &*realm),
    });
    refuse_capped(&fixture, &reference, "limit of 8 MiB");

    let layer = crate::support::oci::digest(&tiny("1").layers[0]);
    registry.intercept(
        move |request, answer| match request.path.ends_with(&layer) {
            true => answer.delivered(Body::Endless),
            false => answer,
        },
    );
    refuse_capped(&fixture, &reference, "wrong size");
}

#[test]
fn a_huge_config_and_too_many_layers_are_refused_unfetched() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let huge = tiny("1").set("User", "u".repeat(8 << 20));
    refuse_capped(
        &fixture,
        &registry.push("tool:huge", &huge),
        "limit of 8 MiB",
    );
    let tall = (0..257).fold(Image::scratch(), |image, _| image.layer(Layer::new()));
    refuse_capped(
        &fixture,
        &registry.push("tool:tall", &tall),
        "the limit is 256",
    );
    assert!(
        !registry
            .take_requests()
            .iter()
            .any(|request| request.is_blob())
    );
}

#[test]
fn the_unpacked_size_counts_every_layer_hole_and_trailer() {
    let fixture = Fixture::new();
    let half = |name| Layer::new().file(name, vec![0; 600_000]);
    let hole = Layer::new()
        .pax(&[("GNU.sparse.size", b"18446744073709551615")])
        .file("hole", "");
    let trailer = vec![0; 2 << 20];
    let images = [
        Image::scratch().layer(half("a")).layer(half("b")),
        Image::scratch().layer(hole),
        Image::scratch().blob(&trailer, gzip(&trailer)),
    ];
    fixture.config("[global]\nmax_image_size = \"1 MiB\"");
    for image in &images {
        refuse_capped(&fixture, &image.layout(&fixture, "image"), "max_image_size");
    }
    // A stored layer counts as well.
    unpack(&fixture, [half("a")]);
    refuse(
        &fixture,
        &images[0].layout(&fixture, "image"),
        &["max_image_size"],
    );
    fixture.config("[global]\nmax_image_size = \"2 MiB\"");
    fixture.pull(&images[0].layout(&fixture, "image"));
}

#[test]
fn overlong_headers_paths_and_nesting_are_refused() {
    let fixture = Fixture::new();
    let cases = [
        (
            Layer::new().file(&"n".repeat(2 << 20), ""),
            "limit of 1 MiB",
        ),
        (
            Layer::new()
                .pax(&[("comment", &vec![b'c'; 2 << 20])])
                .file("a", ""),
            "limit of 1 MiB",
        ),
        (
            Layer::new().file(&"n".repeat(5000), ""),
            "limit of 4095 bytes",
        ),
        (
            Layer::new().file(&format!("{}file", "d/".repeat(257)), ""),
            "limit of 256",
        ),
    ];
    for (layer, cause) in cases {
        refuse_capped(
            &fixture,
            &Image::scratch().layer(layer).layout(&fixture, "image"),
            cause,
        );
    }
    let deepest = format!("{}file", "d/".repeat(256));
    assert_eq!(
        text(
            &unpack(&fixture, [Layer::new().file(&deepest, "deep")]),
            &deepest
        ),
        "deep"
    );
}

#[test]
fn entries_count_towards_the_limit_and_so_do_unlisted_folders() {
    use boks::image::{Tree, layer};

    let with_room_for = |entries: u64| -> std::io::Result<()> {
        let (folder, budget) = (tempfile::tempdir()?, Budget::new(u64::MAX));
        budget.spend(0, 4_000_000 - entries)?;
        let tar = Layer::new().file("a", "").file("unlisted/b", "").tar();
        layer::unpack(&tar[..], folder.path(), &budget)?;
        Tree::create(&folder.path().join("root"), &budget)?
            .apply(&layer::Layer::open(folder.path())?)
    };
    with_room_for(3).unwrap();
    for room in [1, 2] {
        let error = with_room_for(room).unwrap_err().to_string();
        assert!(error.contains("4 million entries"), "{error}");
    }
}
