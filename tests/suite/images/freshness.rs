//! When a tag is checked again, and that the check never stops a stored tool.

use super::*;
use crate::support::oci;
use crate::support::registry::{Body, Registry, Request, Response};

struct Stored {
    fixture: Fixture,
    registry: Registry,
    reference: String,
}

impl Stored {
    /// Version "old" is stored, and the registry has had no request since.
    fn with_freshness(freshness: &str) -> Self {
        let (fixture, registry) = (Fixture::new(), Registry::start());
        fixture.config(format!("[global]\nfreshness = {freshness:?}"));
        let reference = registry.push("tool:1", &runnable("old"));
        fixture.pull(&reference);
        registry.take_requests();
        Self {
            fixture,
            registry,
            reference,
        }
    }

    fn run(&self) -> Outcome {
        version_command(&self.fixture, &self.reference).run()
    }

    /// Asserts that this version runs without a word, and gives the methods of the requests made.
    #[track_caller]
    fn runs_quietly(&self, version: &str) -> Vec<String> {
        let outcome = self.run();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), (version, ""));
        self.registry
            .take_requests()
            .into_iter()
            .map(|request| request.method)
            .collect()
    }
}

#[test]
fn a_fresh_tag_makes_no_request() {
    for freshness in ["7d", "never"] {
        let stored = Stored::with_freshness(freshness);
        stored.registry.push("tool:1", &runnable("new"));
        assert_eq!(stored.runs_quietly("old"), [""; 0]);
    }
}

#[test]
fn a_stale_tag_is_checked_with_head_and_followed_when_it_moves() {
    let stored = Stored::with_freshness("0s");
    assert_eq!(stored.runs_quietly("old"), ["HEAD"]);
    stored
        .registry
        .intercept(|_, answer| answer.header("Docker-Content-Digest", ""));
    assert_eq!(stored.runs_quietly("old"), ["HEAD", "GET"]);
    stored.registry.push("tool:1", &runnable("new"));
    assert_eq!(stored.run().ok(), "new");
}

#[test]
fn a_failed_check_runs_the_stored_image_and_is_not_repeated_soon() {
    let faults: [fn(&Request, Response) -> Response; 4] = [
        |_, _| Response::new(429).header("Retry-After", "10"),
        |_, _| Response::new(404),
        |_, _| Response::new(401),
        |_, answer| answer.delivered(Body::Silent),
    ];
    for fault in faults {
        let stored = Stored::with_freshness("0s");
        stored.registry.intercept(fault);
        assert_eq!(stored.runs_quietly("old"), ["HEAD"]);
        assert_eq!(stored.runs_quietly("old"), [""; 0]);
    }
}

#[test]
fn a_failed_update_runs_the_stored_image_and_says_so() {
    let (stored, new) = (Stored::with_freshness("0s"), runnable("new"));
    stored.registry.push("tool:1", &new);
    stored
        .registry
        .put(&oci::digest(&new.layers[1]), b"rot".into());
    let outcome = stored.run();
    assert!(
        outcome.stderr.contains("so the stored image runs"),
        "{outcome:?}"
    );
    assert_eq!(outcome.ok(), "old");
    stored.registry.take_requests();
    assert_eq!(stored.runs_quietly("old"), [""; 0]);
}

#[test]
fn a_digest_is_never_checked_even_if_it_was_pulled_by_tag() {
    let mut stored = Stored::with_freshness("0s");
    stored.reference = format!(
        "{}/tool@{}",
        stored.registry.host(),
        runnable("old").digest()
    );
    assert_eq!(stored.runs_quietly("old"), [""; 0]);
}

#[test]
fn offline_runs_what_is_stored_and_refuses_the_rest() {
    let stored = Stored::with_freshness("0s");
    let other = stored.registry.push("tool:2", &runnable("other"));
    let offline = |mut command: Command| command.env("BOKS_ARGS", "--offline").run();
    assert_eq!(
        offline(version_command(&stored.fixture, &stored.reference)).ok(),
        "old"
    );
    offline(version_command(&stored.fixture, &other)).fails(125, &["--offline", "--pull"]);
    offline(stored.fixture.pull_command(&stored.reference)).fails(125, &["--offline"]);
    let local = runnable("local").layout(&stored.fixture, "image");
    assert_eq!(
        offline(version_command(&stored.fixture, &local)).ok(),
        "local"
    );
    assert!(stored.registry.take_requests().is_empty());
}

/// Docker Hub answers a HEAD even when pulls are rationed.
#[test]
fn an_update_does_not_wait_out_a_rate_limit() {
    let stored = Stored::with_freshness("0s");
    stored.registry.push("tool:1", &runnable("new"));
    stored
        .registry
        .intercept(|request, answer| match &*request.method {
            "HEAD" => answer,
            _ => Response::new(429).header("Retry-After", "10"),
        });
    assert_eq!(stored.run().ok(), "old");
    assert_eq!(stored.registry.take_requests().len(), 2);
}
