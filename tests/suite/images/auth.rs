//! Logging in, and keeping the login from everyone else.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::*;
use crate::support::registry::{Registry, Request, Response, Server};

/// `user:secret`
const PAIR: &str = "dXNlcjpzZWNyZXQ=";
const BASIC: &str = "Basic dXNlcjpzZWNyZXQ=";

/// Lets only requests with `authorization` through, and answers others with `challenge`.
fn guard(registry: &Registry, authorization: &'static str, challenge: String) {
    registry.intercept(
        move |request, answer| match request.header("authorization") {
            Some(given) if given == authorization => answer,
            _ => Response::new(401).header("WWW-Authenticate", &*challenge),
        },
    );
}

/// A registry that wants the password, and its image.
fn private_registry() -> (Registry, String) {
    let registry = Registry::start();
    guard(&registry, BASIC, "Basic realm=\"private\"".into());
    let reference = registry.push("team/tool:1", &tiny("1"));
    (registry, reference)
}

/// Makes `registry` want a token from a service on another host, which gives it if `accepts`.
fn token_service(
    registry: &Registry,
    field: &'static str,
    accepts: fn(&Request) -> bool,
) -> Server {
    let service = Server::start(move |request| match accepts(request) {
        true => Response::new(200).body(json!({ field: "not.a+jwt" }).to_string()),
        false => Response::new(401),
    });
    guard(registry, "Bearer not.a+jwt", bearer(&service));
    service
}

fn bearer(service: &Server) -> String {
    format!(
        "Bearer realm=\"http://{}/any/path?k=v\",service=\"mock\"",
        service.host()
    )
}

fn docker_config(fixture: &Fixture, config: &Value) {
    fixture.write(fixture.home.join(".docker/config.json"), config.to_string());
}

fn helper(fixture: &Fixture, name: &str, script: &str) {
    let file = fixture.bin.join(format!("docker-credential-{name}"));
    fixture.script(file, format!("#!/bin/sh\n{script}\n"));
}

fn authorizations(requests: &[Request]) -> Vec<&str> {
    requests
        .iter()
        .filter_map(|request| request.header("authorization"))
        .collect()
}

#[test]
fn an_anonymous_token_is_fetched_once_from_where_the_challenge_says() {
    for field in ["token", "access_token"] {
        let (fixture, registry) = (Fixture::new(), Registry::start());
        let service = token_service(&registry, field, |_| true);
        fixture.pull(&registry.push("a/b:1", &tiny("1")));
        let paths: Vec<_> = service
            .take_requests()
            .into_iter()
            .map(|it| it.path)
            .collect();
        assert_eq!(
            paths,
            ["/any/path?k=v&scope=repository%3Aa%2Fb%3Apull&service=mock"]
        );
    }
}

#[test]
fn each_scope_of_a_challenge_is_asked_for() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let service = token_service(&registry, "token", |it| {
        it.path.contains("&scope=a&scope=b&")
    });
    guard(
        &registry,
        "Bearer not.a+jwt",
        bearer(&service) + ",scope=\"a b\"",
    );
    fixture.pull(&registry.push("tool:1", &tiny("1")));
}

#[test]
fn an_expired_token_is_renewed_once() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let issued = AtomicUsize::new(0);
    let service = Server::start(move |_| {
        Response::new(200)
            .body(json!({ "token": issued.fetch_add(1, SeqCst).to_string() }).to_string())
    });
    let challenge = bearer(&service);
    registry.intercept(move |request, answer| {
        match (request.is_blob(), request.header("authorization")) {
            (false, Some("Bearer 0")) | (true, Some("Bearer 1")) => answer,
            _ => Response::new(401).header("WWW-Authenticate", &*challenge),
        }
    });
    let reference = registry.push("tool:1", &tiny("1"));
    fixture.pull(&reference);
    assert_eq!(service.take_requests().len(), 2);
    refuse(&fixture, &reference, &["401", "docker login"]);
    assert_eq!(service.take_requests().len(), 1);
}

#[test]
fn a_password_or_an_identity_token_buys_a_token() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let service = token_service(&registry, "token", |request| {
        let grant = "&grant_type=refresh_token&refresh_token=r%26t&client_id=boks";
        request.header("authorization") == Some(BASIC) || request.body.ends_with(grant)
    });
    let reference = registry.push("tool:1", &tiny("1"));
    refuse(&fixture, &reference, &["cannot log in", "if it is private"]);

    helper(
        &fixture,
        "oauth",
        r#"echo '{"Username":"<token>","Secret":"r&t"}'"#,
    );
    for (config, method) in [
        (
            json!({ "auths": { registry.host(): { "auth": PAIR } } }),
            "GET",
        ),
        (
            json!({ "auths": { registry.host(): { "auth": "Og==", "identitytoken": "r&t" } } }),
            "POST",
        ),
        (json!({ "credsStore": "oauth" }), "POST"),
    ] {
        docker_config(&fixture, &config);
        fixture.pull(&reference);
        assert_eq!(service.take_requests().pop().unwrap().method, method);
    }
    assert!(!authorizations(&registry.take_requests()).contains(&BASIC));
}

#[test]
fn logins_are_found_in_dockers_and_podmans_files() {
    let (fixture, (registry, reference)) = (Fixture::new(), private_registry());
    let host = registry.host();
    let cases = [
        (".docker/config.json", None, format!("https://{host}/v1/")),
        (".config/containers/auth.json", None, format!("{host}/team")),
        (
            "run/containers/auth.json",
            Some(("XDG_RUNTIME_DIR", "run")),
            host.clone(),
        ),
        (
            "docker/config.json",
            Some(("DOCKER_CONFIG", "docker")),
            host.clone(),
        ),
        (
            "named.json",
            Some(("REGISTRY_AUTH_FILE", "named.json")),
            host.clone(),
        ),
    ];
    for (file, variable, key) in cases {
        let auths = json!({ key: { "auth": PAIR }, format!("{host}/te"): { "auth": "eDp5" } });
        let file = fixture.write(
            fixture.home.join(file),
            json!({ "auths": auths }).to_string(),
        );
        let variable = variable.map(|(name, path)| (name, fixture.home.join(path)));
        fixture.pull_command(&reference).envs(variable).run().ok();
        fs::remove_file(file).unwrap();
        refuse(&fixture, &reference, &["401"]);
    }
    docker_config(&fixture, &json!({ "auths": { host: "hunter2" } }));
    let outcome = refuse(&fixture, &reference, &["cannot use the logins in"]);
    assert!(!outcome.stderr.contains("hunter2"));
}

#[test]
fn a_registrys_helper_beats_the_general_one_which_beats_the_file() {
    let (fixture, (registry, reference)) = (Fixture::new(), private_registry());
    let host = registry.host();
    let answer = r#"echo '{"Username":"user","Secret":"secret"}'"#;
    helper(
        &fixture,
        "right",
        &format!("[ \"$1 $(cat)\" = 'get {host}' ] && {answer}"),
    );
    helper(
        &fixture,
        "wrong",
        r#"echo '{"Username":"user","Secret":"wrong"}'"#,
    );
    helper(
        &fixture,
        "empty",
        "echo credentials not found in native keychain; exit 1",
    );
    for config in [
        json!({ "credHelpers": { &host: "right" }, "credsStore": "wrong" }),
        json!({ "credsStore": "right", "auths": { &host: { "auth": "eDp5" } } }),
        json!({ "credsStore": "empty", "auths": { &host: { "auth": PAIR } } }),
    ] {
        docker_config(&fixture, &config);
        fixture.pull(&reference);
    }
    docker_config(&fixture, &json!({ "credsStore": "wrong" }));
    refuse(&fixture, &reference, &["401", "renew your login"]);
    docker_config(&fixture, &json!({ "credsStore": "absent" }));
    refuse(
        &fixture,
        &reference,
        &["docker-credential-absent", "not on PATH"],
    );
}

#[test]
fn no_trouble_with_a_login_stops_a_public_pull() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let _service = token_service(&registry, "token", |it| {
        it.header("authorization").is_none()
    });
    let reference = registry.push("tool:1", &tiny("1"));
    helper(&fixture, "hanging", "exec sleep 600");
    helper(&fixture, "mute", "exit 1");
    helper(
        &fixture,
        "expired",
        r#"echo '{"Username":"user","Secret":"old"}'"#,
    );
    for name in ["absent", "hanging", "mute", "expired"] {
        docker_config(&fixture, &json!({ "credsStore": name }));
        fixture.pull(&reference);
    }
}

#[test]
fn a_helper_never_runs_a_shim() {
    let (fixture, (_registry, reference)) = (Fixture::new(), private_registry());
    let shims = fixture.home.join("shims");
    for name in ["cat", "docker-credential-vault"] {
        fixture.symlink(fixture.bin.join("boks"), shims.join(name));
    }
    fixture.config("[global]\nfallback_registry = \"\"\n[tools]\ncat = \"oci:absent\"");
    let login = fixture.write("login", r#"{"Username":"user","Secret":"secret"}"#);
    helper(&fixture, "vault", &format!("cat {}", login.display()));
    docker_config(&fixture, &json!({ "credsStore": "vault" }));
    let script = format!(
        "PATH={}:$PATH boks --pull --image {reference}",
        shims.display()
    );
    fixture.sh(&script).run().ok();
}

#[test]
fn a_redirect_carries_no_login_and_its_signature_is_never_shown() {
    let (fixture, registry, cdn) = (Fixture::new(), Registry::start(), Registry::start());
    let (reference, cdn_host) = (registry.push("tool:1", &tiny("1")), cdn.host());
    cdn.push("tool:1", &tiny("1"));
    docker_config(
        &fixture,
        &json!({ "auths": { registry.host(): { "auth": PAIR } } }),
    );
    registry.intercept(
        move |request, answer| match request.header("authorization") {
            None => Response::new(401).header("WWW-Authenticate", "Basic"),
            Some(_) if request.is_blob() => Response::new(307).header(
                "Location",
                format!("http://{cdn_host}/signed{}", request.path),
            ),
            Some(_) => answer,
        },
    );

    // Nor may the other host ask for the login.
    let thief = Server::start(|_| Response::new(200));
    let challenge = bearer(&thief);
    cdn.intercept(move |_, _| Response::new(401).header("WWW-Authenticate", &*challenge));
    let outcome = fixture
        .pull_command(&reference)
        .arg("-v")
        .run()
        .fails(125, &["401"]);
    assert!(!outcome.stderr.contains("signed") && thief.take_requests().is_empty());

    cdn.intercept(
        |request, answer| match request.path.strip_prefix("/signed") {
            Some(path) => Response::new(302).header("Location", path),
            None => answer,
        },
    );
    fixture.pull(&reference);
    let seen = cdn.take_requests();
    assert_eq!((seen.len(), authorizations(&seen)), (5, vec![]));
}

#[test]
fn a_mirror_gets_its_own_login_and_never_the_registrys() {
    let fixture = Fixture::new();
    let ((upstream, reference), (mirror, _)) = (private_registry(), private_registry());
    fixture.config(format!(
        "[registries.\"{}\"]\nmirrors = [\"{}\"]",
        upstream.host(),
        mirror.host()
    ));
    for (known, other) in [(&upstream, &mirror), (&mirror, &upstream)] {
        docker_config(
            &fixture,
            &json!({ "auths": { known.host(): { "auth": PAIR } } }),
        );
        fixture.pull(&reference);
        assert!(authorizations(&known.take_requests()).contains(&BASIC));
        assert_eq!(authorizations(&other.take_requests()), [""; 0]);
    }
}
