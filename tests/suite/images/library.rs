//! What the rest of boks relies on.

use std::fs;

use boks::config::images::Settings;
use boks::image::{self, Reference};
use boks::store::{About, Key, Kind, Lease, Store};

use crate::support::oci::{Image, Layer};
use crate::support::registry::Registry;
use crate::support::{Fixture, eventually};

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

fn publish(store: &Store, kind: Kind, name: &str, needs: &[&Key]) -> (Key, Lease) {
    let key = Key {
        kind,
        name: name.into(),
    };
    let about = About {
        needs: needs.iter().copied().cloned().collect(),
        ..About::default()
    };
    let lease = store.find_or_build(&key, "testing", || None, |draft| draft.publish(&(), &about));
    (key, lease.unwrap())
}

#[test]
fn an_entry_in_use_keeps_its_whole_chain_whatever_the_names() {
    let fixture = Fixture::new();
    let store = Store::open(&fixture.store()).unwrap();
    let (image, _) = publish(&store, Kind::Image, "a", &[]);
    let (first, _) = publish(&store, Kind::Step, "b", &[&image]);
    let (second, _) = publish(&store, Kind::Step, "a", &[&first, &first]);
    let (third, in_use) = publish(&store, Kind::Step, "c", &[&second]);
    let (composition, _) = publish(&store, Kind::Composition, "a", &[&third, &image]);
    let keys = |entries: Vec<(Key, About)>| Vec::from_iter(entries.into_iter().map(|it| it.0));

    let pruned = store.prune(std::time::Duration::ZERO).unwrap();
    assert_eq!(keys(pruned.removed), [composition]);
    assert_eq!(keys(pruned.spared), std::slice::from_ref(&third));

    drop(in_use);
    // Until it executes its program, another test's child shares the descriptor of the lease.
    eventually("no step is in use", || {
        let cleared = store.clear(&[Kind::Step]).unwrap();
        cleared.spared.is_empty().then_some(())
    });
    assert!(store.list(Kind::Step).is_empty());
    assert_eq!(store.list(Kind::Image).len(), 1);
}
