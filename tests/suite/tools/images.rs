//! Tools that come from an image: their commands, labels, indexes and the fallback registry.

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::terminal::converse;
use super::{settle, variables};
use crate::support::oci::Image;
use crate::support::registry::{Body, Registry, Response, Server};
use crate::support::{Fixture, Run};

fn with_image(image: Image, keys: &str) -> Fixture {
    let fixture = Fixture::new();
    let image = image.layout(&fixture, "image");
    fixture.config(format!("[tools.tool]\nimage = '{image}'\n{keys}"));
    fixture
}

#[test]
fn without_a_command_the_image_says_what_runs() {
    let both = Image::probe()
        .set("Entrypoint", ["probe", "args"])
        .set("Cmd", ["default"]);
    let fixture = with_image(both.clone(), "");
    assert_eq!(fixture.boks(["tool"]).run().ok(), "default\n");
    assert_eq!(fixture.boks(["tool", "typed"]).run().ok(), "typed\n");

    let fixture = with_image(Image::probe().set("Cmd", ["probe", "args", "default"]), "");
    assert_eq!(fixture.boks(["tool"]).run().ok(), "default\n");
    assert_eq!(
        fixture.boks(["tool", "args", "typed"]).run().ok(),
        "typed\n"
    );

    let fixture = with_image(both, "command = ['probe', 'args', 'own words']");
    assert_eq!(fixture.boks(["tool"]).run().ok(), "own words\n");
}

#[test]
fn a_label_adds_arguments_unless_it_is_malformed() {
    let labelled = |args: &str| {
        let image = Image::probe().set("Labels", json!({ "sh.boks.subcommand-args": args }));
        with_image(image, "command = 'probe'")
    };
    let fixture = labelled(r#"{"args": ["--ip", "0.0.0.0"]}"#);
    assert_eq!(
        fixture.boks(["tool", "args", "typed"]).run().ok(),
        "--ip\n0.0.0.0\ntyped\n"
    );

    let malformed = labelled(r#"{"args": "--ip"}"#)
        .boks(["tool", "args", "typed"])
        .run();
    assert_eq!(
        malformed
            .fails(0, &["ignoring", "sh.boks.subcommand-args"])
            .stdout,
        "typed\n"
    );
}

#[test]
fn a_guess_is_announced_or_asked_about_before_its_first_pull() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    for name in ["piped:latest", "asked:latest"] {
        registry.push(
            name,
            &Image::probe().set("Entrypoint", ["probe", "args", "ran"]),
        );
    }
    fixture.config(format!("global.fallback_registry = '{}'", registry.host()));
    fixture
        .boks(["piped"])
        .run()
        .fails(0, &["trying", "/piped:latest"]);
    assert_eq!(fixture.boks(["piped"]).run().fails(0, &[]).stderr, "");

    let typo = fixture.boks(["pyhton"]).run();
    typo.fails(125, &["cannot pull", "did you mean `python`?"]);

    registry.take_requests();
    converse(fixture.boks(["asked"]), &["n\n"]).fails(125, &["/asked:latest?", "[tools]"]);
    assert_eq!(registry.take_requests().len(), 0);
    assert_eq!(converse(fixture.boks(["asked"]), &["y\n"]).ok(), "ran\n");
    assert_eq!(converse(fixture.boks(["asked"]), &[]).ok(), "ran\n");
}

/// A server of an index whose `jq` is the probe, with `EDITION` set to what the test last chose.
struct IndexServer {
    server: Server,
    edition: Arc<Mutex<&'static str>>,
}

impl IndexServer {
    fn start() -> Self {
        let edition = Arc::new(Mutex::new("first"));
        let current = edition.clone();
        let server = Server::start(move |_| match *current.lock().unwrap() {
            "down" => Response::new(503),
            "silent" => Response::new(200).delivered(Body::Silent),
            "endless" => Response::new(200).delivered(Body::Endless),
            "login page" => Response::new(200).body("<html>"),
            edition => {
                let jq =
                    json!({ "image": "host", "command": "probe", "env": { "EDITION": edition } });
                Response::new(200).body(json!({ "version": 1, "tools": { "jq": jq } }).to_string())
            }
        });
        Self { server, edition }
    }

    fn configure(&self, fixture: &Fixture, more: &str) {
        let host = self.server.host();
        let global =
            format!("index_url = 'http://{host}/index.json'\nfallback_registry = '{host}'");
        fixture.config(format!("[global]\n{global}\n{more}"));
        settle();
    }

    fn serve(&self, edition: &'static str) {
        *self.edition.lock().unwrap() = edition;
    }

    fn requests(&self) -> usize {
        self.server.take_requests().len()
    }
}

fn edition(fixture: &Fixture) -> String {
    settle();
    variables(&mut fixture.boks(["jq"]))["EDITION"].clone()
}

#[test]
fn a_remote_index_comes_between_the_config_and_the_built_in_one() {
    let (fixture, index) = (Fixture::new(), IndexServer::start());
    index.configure(
        &fixture,
        "[tools]\njq = { image = 'host', command = 'probe', env.EDITION = 'own' }",
    );
    assert_eq!((&*edition(&fixture), index.requests()), ("own", 0));

    index.configure(&fixture, "");
    assert_eq!((&*edition(&fixture), index.requests()), ("first", 1));
    assert!(fixture.store().join("index/index.json").is_file());
    index.serve("second");
    for _ in 0..2 {
        assert_eq!((&*edition(&fixture), index.requests()), ("first", 0));
    }
    fixture.boks(["--update"]).run().ok();
    assert_eq!((&*edition(&fixture), index.requests()), ("second", 1));

    IndexServer::start().configure(&fixture, "");
    fixture
        .boks(["--offline", "jq"])
        .run()
        .fails(125, &["ghcr.io/jqlang/jq", "--offline"]);
}

#[test]
fn a_stale_index_is_fetched_again_but_its_failure_stops_nothing() {
    for failure in ["down", "silent", "endless", "login page"] {
        let (fixture, index) = (Fixture::new(), IndexServer::start());
        index.configure(&fixture, "freshness = '0s'");
        assert_eq!(edition(&fixture), "first");
        index.serve("second");
        fixture.boks(["--offline", "jq"]).run().ok();
        assert_eq!((&*edition(&fixture), index.requests()), ("second", 2));
        index.serve(failure);
        assert_eq!((&*edition(&fixture), index.requests()), ("second", 1));
        assert_eq!((&*edition(&fixture), index.requests()), ("second", 0));
    }
}

#[test]
fn no_name_is_guessed_while_the_index_is_missing() {
    let (fixture, index) = (Fixture::new(), IndexServer::start());
    index.serve("down");
    index.configure(&fixture, "");
    fixture
        .boks(["internal"])
        .run()
        .fails(125, &["index_url", "503", "has an image for `internal`"]);
    assert_eq!(index.requests(), 1);
}
