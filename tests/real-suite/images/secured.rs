//! `docker-registry` behind TLS, with passwords and with tokens.

use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::oci::{Image, Layer};
use crate::support::registry::{Response, Server};

/// `ca.pem` signs `signed.pem`. The others sign themselves and are CAs, as openssl makes them.
const CERTIFICATES: &str = "
    openssl ecparam -name prime256v1 -genkey -noout -out key.pem
    openssl genrsa -out ca-key.pem 2048
    new() { openssl req -x509 -subj /CN=$1 -out $1.pem \"${@:2}\"; }
    here='-key key.pem -addext subjectAltName=IP:127.0.0.1'
    new ca -key ca-key.pem
    new signed $here -CA ca.pem -CAkey ca-key.pem -addext basicConstraints=CA:FALSE
    new own $here
    new misnamed -key key.pem -addext subjectAltName=DNS:other.test
    openssl x509 -in own.pem -signkey key.pem -days -1 -out expired.pem
    mkdir trusted
    cp ca.pem trusted/
    openssl rehash trusted";

struct Secured {
    process: Child,
    host: String,
}

impl Secured {
    /// Serves from the work directory, with `auth` as that part of its settings. With no
    /// `certificate` it speaks plain HTTP.
    fn start(fixture: &Fixture, certificate: &str, auth: &str) -> Self {
        let settings = format!(
            "version: 0.1\n\
             storage: {{ filesystem: {{ rootdirectory: {}/blobs }} }}\n\
             http: {{ addr: '127.0.0.1:0', tls: {{ certificate: '{certificate}', key: key.pem }} }}\n\
             {auth}",
            fixture.work.display()
        );
        let settings = fixture.write(format!("{certificate}.yml"), settings);
        let mut command = Command::new("docker-registry");
        command
            .arg("serve")
            .arg(settings)
            .current_dir(&fixture.work);
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut registry = Self {
            process: process.unwrap(),
            host: String::new(),
        };
        let address = format!(
            "ss -Hltnp | awk '/pid={},/ {{ print $4 }}'",
            registry.process.id()
        );
        while registry.host.is_empty() {
            assert_eq!(registry.process.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(20));
            registry.host = prepare(&fixture.work, &address).trim().into();
        }
        registry
    }

    fn push(&self, fixture: &Fixture) -> String {
        let image = Image::probe().layer(Layer::new().file("motd", "private"));
        let reference = format!("{}/team/tool:1", self.host);
        crate::support::registry::real::skopeo_copy(
            &image.layout(fixture, "image"),
            &format!("docker://{reference}"),
            &["--dest-creds=user:se:cret"],
        );
        reference
    }
}

impl Drop for Secured {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn with_certificates() -> Fixture {
    let fixture = Fixture::new();
    prepare(&fixture.work, CERTIFICATES);
    fixture.own(&fixture.work);
    fixture
}

/// Logs in with skopeo, which writes the file that podman and Docker do.
fn log_in(fixture: &Fixture, host: &str, file: &str) {
    let mut skopeo = fixture.command("skopeo");
    skopeo.args(["login", "--tls-verify=false", "-uuser", "-pse:cret", host]);
    skopeo
        .arg("--authfile")
        .arg(fixture.home.join(file))
        .run()
        .ok();
}

#[test]
fn a_private_ca_and_a_password_are_both_needed() {
    let fixture = with_certificates();
    prepare(&fixture.work, "htpasswd -Bbc passwords user se:cret");
    let auth = "auth: { htpasswd: { realm: private, path: passwords } }";
    let registry = Secured::start(&fixture, "signed.pem", auth);
    let reference = registry.push(&fixture);
    let pull = || fixture.pull_command(&reference);

    let untrusted = ["certificate", "SSL_CERT_FILE"];
    pull().run().fails(125, &untrusted);
    let anonymous = pull().env("SSL_CERT_FILE", "ca.pem").run();
    anonymous.fails(125, &["401", "podman login"]);

    log_in(&fixture, &registry.host, ".config/containers/auth.json");
    pull().run().fails(125, &untrusted);
    pull().env("SSL_CERT_FILE", "ca.pem").run().ok();
    pull().env("SSL_CERT_DIR", "trusted").run().ok();
    let mut run = fixture.boks(["--image", &reference, "probe", "cat", "/motd"]);
    assert_eq!(run.run().ok(), "private");

    fixture.config(format!(
        "[registries.\"{}\"]\ninsecure = true",
        registry.host
    ));
    pull().run().ok();
}

#[test]
fn a_self_signed_certificate_must_be_trusted_current_and_for_this_host() {
    let fixture = with_certificates();
    for (served, trusted, refusal) in [
        ("own.pem", "own.pem", None),
        ("own.pem", "ca.pem", Some("UnknownIssuer")),
        ("own.pem", "expired.pem", Some("UnknownIssuer")),
        ("expired.pem", "expired.pem", Some("xpired")),
        ("misnamed.pem", "misnamed.pem", Some("not valid for name")),
    ] {
        let registry = Secured::start(&fixture, served, "");
        let mut pull = fixture.pull_command(&registry.push(&fixture));
        let outcome = pull.env("SSL_CERT_FILE", trusted).run();
        match refusal {
            None => drop(outcome.ok()),
            Some(cause) => drop(outcome.fails(125, &[cause])),
        }
    }
}

/// A token that the registry accepts, since the key of `ca.pem` signs it.
fn signed_token(fixture: &Fixture) -> String {
    let claims = json!({
        "iss": "issuer", "aud": "service", "sub": "user", "nbf": 0, "iat": 0, "exp": u32::MAX,
        "access": [{ "type": "repository", "name": "team/tool", "actions": ["pull", "push"] }],
    });
    fixture.write("claims", claims.to_string());
    let script = r#"
        encode() { basenc --base64url -w0 | tr -d =; }
        signer=$(openssl x509 -in ca.pem -outform der | base64 -w0)
        text=$(printf '{"typ":"JWT","alg":"RS256","x5c":["%s"]}' $signer | encode).$(encode <claims)
        printf %s $text.$(printf %s $text | openssl dgst -sha256 -sign ca-key.pem | encode)"#;
    prepare(&fixture.work, script)
}

#[test]
fn a_password_buys_a_token_unless_that_is_a_step_down_from_tls() {
    let fixture = with_certificates();
    let answer = json!({ "token": signed_token(&fixture) }).to_string();
    let service = Server::start(move |_| Response::new(200).body(answer.clone()));
    let auth = format!(
        "auth: {{ token: {{ realm: 'http://{}/', service: service, issuer: issuer, \
         rootcertbundle: ca.pem }} }}",
        service.host()
    );
    let registry = Secured::start(&fixture, "signed.pem", &auth);
    let reference = registry.push(&fixture);
    log_in(&fixture, &registry.host, ".docker/config.json");
    service.take_requests();
    let mut pull = fixture.pull_command(&reference);
    pull.env("SSL_CERT_FILE", "ca.pem");
    pull.run().fails(125, &["is not HTTPS"]);
    assert!(service.take_requests().is_empty());

    let registry = Secured::start(&fixture, "", &auth);
    log_in(&fixture, &registry.host, ".docker/config.json");
    fixture.pull(&registry.push(&fixture));
    let request = service.take_requests().pop().unwrap();
    assert_eq!(
        request.path,
        "/?scope=repository%3Ateam%2Ftool%3Apull&service=service"
    );
    assert_eq!(
        request.header("authorization"),
        Some("Basic dXNlcjpzZTpjcmV0")
    );
}
