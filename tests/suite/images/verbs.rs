//! `--pull`, `--update` and `--list`.

use serde_json::{Value, json};

use super::*;
use crate::support::registry::Registry;

fn listing(fixture: &Fixture) -> Value {
    serde_json::from_str(&fixture.boks(["--list", "--json"]).run().ok()).unwrap()
}

#[test]
fn pull_fetches_each_tool_although_another_fails() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let (one, two) = (
        registry.push("a:1", &tiny("1")),
        registry.push("a:2", &tiny("2")),
    );
    fixture.config(format!("[tools]\na = {one:?}"));
    let outcome = fixture
        .boks(["--pull", "a@3", "a", "a@4", "a@2", "a@host"])
        .run();
    assert_eq!(
        outcome
            .fails(125, &["a:3", "a:4", &tiny("2").digest()])
            .stdout,
        ""
    );
    assert_eq!(
        [one, two].map(|it| text(&fixture.stored_root(&it), "version")),
        ["1", "2"]
    );
    fixture
        .boks(["--pull"])
        .run()
        .fails(125, &["names nothing"]);
}

#[test]
fn update_follows_the_named_tags_or_all_of_them() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let push = |version| ["a:1", "b:1"].map(|name| registry.push(name, &tiny(version)));
    let [a, b] = push("old");
    fixture.config(format!("[tools]\na = {a:?}\nb = {b:?}"));
    fixture.boks(["--pull", "a", "b"]).run().ok();
    push("new");
    let versions = || [&a, &b].map(|it| text(&fixture.stored_root(it), "version"));
    fixture.boks(["--update", "a"]).run().ok();
    assert_eq!(versions(), ["new", "old"]);
    let outcome = fixture.boks(["--update"]).run();
    assert!(outcome.stderr.contains("a:1 is still") && outcome.stderr.contains("b:1 is now"));
    assert_eq!(versions(), ["new", "new"]);
    assert!(
        fixture
            .boks(["--list"])
            .run()
            .ok()
            .contains(&format!("formerly {a}"))
    );
}

#[test]
fn list_shows_tools_shims_and_images() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    assert_eq!(listing(&fixture)["images"], json!([]));
    let image = Image::scratch().layer(Layer::new().file("data", vec![0; 1 << 20]));
    let reference = registry.push("a:1", &image);
    fixture.config(format!(
        "[tools]\nmine = {reference:?}\nother = {{ alias = \"mine\" }}"
    ));
    fixture.boks(["--pull", "mine"]).run().ok();
    fixture.boks(["--install", "mine@1"]).run().ok();

    let listing = listing(&fixture);
    let tool = json!({ "name": "other", "image": reference, "alias": "mine" });
    assert!(
        listing["tools"].as_array().unwrap().contains(&tool),
        "{listing}"
    );
    assert_eq!(listing["shims"], json!(["mine@1"]));
    let stored = &listing["images"][0];
    assert_eq!(
        (&stored["references"], &stored["digest"]),
        (&json!([reference]), &json!(image.digest()))
    );
    let text = fixture.boks(["--list"]).run().ok();
    let row = format!("{reference}  {}  1.0 MiB  2", &image.digest()[..19]);
    assert!(
        text.contains(&row) && text.contains("alias of mine"),
        "{text}"
    );
}
