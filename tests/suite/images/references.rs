//! The reference parser, alone and against oci-client's.

use boks::image::Reference;
use proptest::prelude::*;

use super::model::seeded;
use super::*;
use crate::support::registry::closed_port;

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

fn full(text: &str) -> Option<String> {
    Some(text.parse::<Reference>().ok()?.to_string())
}

#[test]
fn short_forms_are_spelled_out() {
    let pinned = format!("docker.io/library/a@{DIGEST}");
    for (written, meant) in [
        ("alpine", "docker.io/library/alpine:latest"),
        ("index.docker.io/alpine:3", "docker.io/library/alpine:3"),
        ("user/tool", "docker.io/user/tool:latest"),
        ("localhost/tool", "localhost/tool:latest"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("GHCR.io/a/b__c--d.e:V1", "ghcr.io/a/b__c--d.e:V1"),
        ("[::1]:5000/tool", "[::1]:5000/tool:latest"),
        (&format!("a:ignored@{DIGEST}"), &pinned),
        ("oci:some/dir:v1", "oci:some/dir:v1"),
    ] {
        assert_eq!(full(written).as_deref(), Some(meant));
    }
}

#[test]
fn a_version_replaces_the_tag_or_the_digest() {
    let with = |text: &str, version| text.parse::<Reference>().unwrap().with_version(version);
    assert_eq!(
        with("a.b/c:1", DIGEST).unwrap().to_string(),
        format!("a.b/c@{DIGEST}")
    );
    assert_eq!(
        with(&format!("a.b/c@{DIGEST}"), "2").unwrap().to_string(),
        "a.b/c:2"
    );
    assert_eq!(with("oci:dir:1", "2").unwrap().to_string(), "oci:dir:2");
    assert!(with("a", "../b").is_err() && with("a", "sha256:12").is_err());
}

#[test]
fn a_bad_reference_says_what_is_wrong() {
    let fixture = Fixture::new();
    for (reference, cause) in [
        ("HOST/Upper", "lower-case"),
        ("HOST/a/../b", "lower-case"),
        ("http://HOST/a", "not a URL"),
        ("127.0.0.1:99999/a", "optional port"),
        ("HOST/a:b?c", "the tag"),
        ("HOST/a@sha256:../x", "hexadecimal"),
        ("oci:", "the path is empty"),
    ] {
        let reference = reference.replace("HOST", &closed_port());
        refuse(&fixture, &reference, &[cause, "hint: write"]);
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn it_agrees_with_oci_client(
        text in "(r\\.io/|localhost/|r\\.io:50/)?[ab0]([ab0_-]{0,3}[ab0A_]?/?){0,3}(:[aZ0_.-]{0,3})?"
    ) {
        let theirs = text.parse::<oci_client::Reference>().ok();
        // Theirs also takes a first component with a capital for a host, as Docker's does.
        prop_assume!(!text.split_once('/').is_some_and(|(first, _)| first.contains('A')));
        prop_assert_eq!(full(&text), theirs.map(|reference| reference.whole()));
    }

    #[test]
    fn what_parses_prints_as_itself(text in "(oci:)?[a-c0-9A./:@_\\[\\]é-]{0,12}") {
        if let Ok(reference) = text.parse::<Reference>() {
            prop_assert_eq!(reference.to_string().parse::<Reference>().ok(), Some(reference));
        }
    }
}
