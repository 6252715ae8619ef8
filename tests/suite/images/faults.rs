//! Registries that are busy, broken or far away.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::support::oci;
use crate::support::registry::{Body, Registry, Response, closed_port};

/// An image with one large layer, and that layer's digest.
fn large() -> (Image, String) {
    let tar = Layer::new().file("data", noise(300_000)).tar();
    (Image::scratch().blob(&tar, tar.clone()), oci::digest(&tar))
}

#[test]
fn an_unreachable_registry_or_an_unknown_image_says_so() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let absent = format!("{}/absent:1", registry.host());
    refuse(
        &fixture,
        &absent,
        &[
            "cannot pull",
            &absent,
            "404",
            "hint: check the image's name",
        ],
    );
    refuse(
        &fixture,
        &format!("{}/tool", closed_port()),
        &["cannot reach", "refused", "hint:"],
    );
    registry.intercept(|request, _| Response::new(302).header("Location", &*request.path));
    refuse(&fixture, &absent, &["redirects without end"]);
}

#[test]
fn passing_failures_are_retried_a_few_times() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let (reference, count) = (registry.push("tool:1", &tiny("1")), AtomicUsize::new(0));
    registry.intercept(move |_, answer| match count.fetch_add(1, SeqCst) {
        0 => Response::new(429).header("Retry-After", "1"),
        1 | 3 => Response::new(503),
        _ => answer,
    });
    let outcome = fixture.pull_command(&reference).arg("-v").run();
    assert!(
        outcome.status.success() && outcome.stderr.contains("again in 1s"),
        "{outcome:?}"
    );

    for (status, wait, requests) in [(503, "0", 4), (429, "86400", 1), (404, "0", 1)] {
        registry.take_requests();
        registry.intercept(move |_, _| Response::new(status).header("Retry-After", wait));
        refuse(&fixture, &reference, &[&status.to_string()]);
        assert_eq!(registry.take_requests().len(), requests);
    }
}

#[test]
fn a_broken_download_resumes_where_it_stopped() {
    let (fixture, registry, (image, layer)) = (Fixture::new(), Registry::start(), large());
    registry.intercept(|_, answer| answer.delivered(Body::CutAt(110_000)));
    let root = fixture.pull(&registry.push("tool:1", &image));
    assert!(fs::read(root.join("data")).unwrap() == noise(300_000));
    let requests = registry.take_requests();
    let requests = requests
        .iter()
        .filter(|request| request.path.ends_with(&layer));
    let ranges: Vec<_> = requests.map(|request| request.header("range")).collect();
    assert_eq!(ranges, [None, Some("bytes=110000-"), Some("bytes=220000-")]);
}

#[test]
fn a_server_that_ignores_the_range_is_read_from_the_start() {
    let (fixture, registry, (image, _)) = (Fixture::new(), Registry::start(), large());
    let (reference, whole) = (registry.push("tool:1", &image), image.layers[0].clone());
    registry.intercept(|_, answer| match answer.status {
        206 => answer.header("Content-Range", "bytes 200000-"),
        _ => answer.delivered(Body::CutAt(100_000)),
    });
    refuse(&fixture, &reference, &["resumes at the wrong place"]);
    registry.intercept(|_, answer| answer.delivered(Body::CutAt(1000)));
    refuse(&fixture, &reference, &["broke"]);

    registry.intercept(move |request, answer| match request.header("range") {
        Some(_) => Response::new(200).body(whole.clone()),
        None => answer.delivered(Body::CutAt(100_000)),
    });
    assert!(fs::read(fixture.pull(&reference).join("data")).unwrap() == noise(300_000));
}

#[test]
fn mirrors_are_tried_in_order_and_then_the_registry() {
    let (fixture, image) = (Fixture::new(), tiny("1"));
    let [upstream, corrupt, good] = [(); 3].map(|()| Registry::start());
    let reference = upstream.push("tool:1", &image);
    corrupt.push("tool:1", &image);
    corrupt.put(&oci::digest(&image.layers[0]), b"rot".into());
    let mirrors = [
        closed_port(),
        corrupt.host(),
        format!("{}/cache", good.host()),
    ];
    fixture.config(format!(
        "[registries.\"{}\"]\nmirrors = {mirrors:?}",
        upstream.host()
    ));
    assert_eq!(text(&fixture.pull(&reference), "version"), "1");
    assert!(
        upstream
            .take_requests()
            .iter()
            .any(|request| request.is_blob())
    );

    fixture.boks(["--prune", "0s"]).run().ok();
    good.push("cache/tool:1", &image);
    fixture.pull(&reference);
    assert!(upstream.take_requests().is_empty());
    refuse(
        &fixture,
        &reference.replace("tool", "absent"),
        &["404", &format!("the mirror {} failed", closed_port())],
    );
}

#[test]
fn a_short_name_is_fetched_from_docker_hubs_mirror() {
    let (fixture, mirror) = (Fixture::new(), Registry::start());
    mirror.push("library/tool:latest", &tiny("hub"));
    fixture.config(format!(
        "[registries.\"docker.io\"]\nmirrors = [\"{}\"]",
        mirror.host()
    ));
    // Should the mirror fail, the proxy keeps this test on loopback.
    fixture
        .pull_command("tool")
        .env("HTTPS_PROXY", format!("http://{}", closed_port()))
        .run()
        .ok();
    assert_eq!(
        text(&fixture.stored_root("docker.io/library/tool"), "version"),
        "hub"
    );
}

#[test]
fn other_hosts_go_through_the_proxy_and_use_plain_http_only_if_insecure() {
    let (fixture, proxy) = (Fixture::new(), Registry::start());
    let direct = proxy.push("tool:1", &tiny("1"));
    let through = |reference, proxy: &str| {
        let variables = ["HTTPS_PROXY", "http_proxy"].map(|name| (name, format!("http://{proxy}")));
        fixture.pull_command(reference).envs(variables).run()
    };
    through("registry.test/tool:1", &proxy.host())
        .fails(125, &["cannot reach https://registry.test"]);
    let seen: Vec<_> = proxy
        .take_requests()
        .into_iter()
        .map(|it| (it.method, it.path))
        .collect();
    assert_eq!(seen, [("CONNECT".into(), "registry.test:443".into())]);

    fixture.config("[registries.\"registry.test\"]\ninsecure = true");
    through("registry.test/tool:1", &proxy.host()).ok();
    assert_eq!(
        proxy.take_requests()[1].path,
        "http://registry.test/v2/tool/manifests/1"
    );
    through(&direct, &closed_port()).ok();
}

#[test]
fn plain_http_needs_no_ca_bundle() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let nowhere = [("SSL_CERT_FILE", "/absent"), ("SSL_CERT_DIR", "/absent")];
    fixture
        .pull_command(&registry.push("tool:1", &tiny("1")))
        .envs(nowhere)
        .run()
        .ok();
}
