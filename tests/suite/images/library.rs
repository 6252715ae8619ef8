//! What the rest of boks relies on.

use std::fs;

use boks::config::images::Settings;
use boks::image::{self, Reference};
use boks::store::Store;

use crate::support::Fixture;
use crate::support::oci::{Image, Layer};
use crate::support::registry::Registry;

#[test]
fn every_source_gives_the_root_and_the_config() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let made = Image::probe()
        .layer(Layer::new().file("etc/motd", "hello"))
        .set("Cmd", ["probe"]);
    let references = [
        registry.push("tool:1", &made),
        made.layout(&fixture, "layout"),
        made.oci_archive(&fixture, "oci.tar"),
        made.docker_archive(&fixture, "docker.tar"),
    ];
    for (number, reference) in references.iter().enumerate() {
        let store = Store::open(&fixture.store().join(number.to_string())).unwrap();
        let reference: Reference = reference.parse().unwrap();
        assert!(image::stored(&store, &reference).unwrap().is_none());

        let pulled = image::get(&store, &reference, &Settings::default()).unwrap();
        assert_eq!(fs::read(pulled.root.join("etc/motd")).unwrap(), b"hello");
        assert_eq!(pulled.config.env, ["PATH=/usr/bin:/bin"]);
        assert_eq!(pulled.config.cmd, ["probe"]);

        registry.take_requests();
        let warm = image::get(&store, &reference, &Settings::default()).unwrap();
        let stored = image::stored(&store, &reference).unwrap().unwrap();
        assert_eq!((warm.digest, stored.root), (pulled.digest, pulled.root));
        assert!(registry.take_requests().is_empty());
    }
}
