//! Behind the user's own proxy, which here is the probe in a network with no resolver.

use super::*;
use crate::support::fixture::Outcome;

const ESTABLISHED: &str = "HTTP/1.1 200 OK\r\n\r\nanswer";

/// Gives what the tool heard, and what the user's proxy did.
fn behind(proxy: &str, answer: &str, exempt: &str, request: &str) -> (Outcome, String) {
    let fixture = Fixture::new();
    fixture.write("answer", answer);
    let scene = "echo-server 127.0.0.1:443 then record-server 127.0.0.1:3128 answer heard";
    let mut tool = fixture.probe(
        "--allow-host *.far.test --allow-host a.test",
        &format!("talk {PROXY}"),
    );
    tool.env("ALL_PROXY", format!("{proxy}127.0.0.1:3128"))
        .env("no_proxy", exempt);
    let outcome = in_own_network(&fixture, scene, &tool).feed(request);
    let heard = std::fs::read(fixture.work.join("heard")).unwrap_or_default();
    (outcome, String::from_utf8_lossy(&heard).into())
}

#[test]
fn a_tunnel_goes_on_with_the_users_login() {
    let request = tunnel_to("x.far.test:443") + "question";
    let (tool, heard) = behind("http://me:p%40ss@", ESTABLISHED, "", &request);
    assert!(tool.ok().ends_with("established\r\n\r\nanswer"));
    assert_eq!(
        heard,
        "CONNECT x.far.test:443 HTTP/1.1\r\nHost: x.far.test:443\r\n\
         Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\nquestion"
    );

    let granted = "\x05\x02\x01\0\x05\0\0\x01\0\0\0\0\0\0answer";
    let (tool, heard) = behind("socks5h://me:pw@", granted, "", &request);
    assert!(tool.ok().ends_with("established\r\n\r\nanswer"));
    assert_eq!(
        heard,
        "\x05\x02\0\x02\x01\x02me\x02pw\x05\x01\0\x03\x0ax.far.test\x01\u{fffd}question"
    );

    let (tool, _) = behind("", "HTTP/1.1 407 Who\r\n\r\n", "", &request);
    assert!(tool.ok().contains("through your proxy: it answered 407"));
}

#[test]
fn the_users_proxy_never_sees_a_request_for_another_host() {
    let both = "GET http://x.far.test/ HTTP/1.1\r\n\r\nGET http://other.test/ HTTP/1.1\r\n\r\n";
    let (tool, heard) = behind("", ESTABLISHED, "", both);
    assert!(tool.ok().ends_with("answer"));
    assert_eq!(
        heard,
        "GET http://x.far.test/ HTTP/1.1\r\nHost: x.far.test\r\nConnection: close\r\n\r\n"
    );
    let (tool, heard) = behind("", ESTABLISHED, "", &tunnel_to("other.test:443"));
    assert!(tool.ok().contains(" 403 ") && heard.is_empty());
}

#[test]
fn exempt_and_local_hosts_are_reached_directly() {
    let (tool, heard) = behind("", ESTABLISHED, ".far.test", &tunnel_to("x.far.test:443"));
    assert!(
        tool.ok()
            .contains("cannot reach x.far.test:443: failed to lookup")
            && heard.is_empty()
    );
    let (tool, heard) = behind("", ESTABLISHED, "", &(tunnel_to("a.test:443") + "echo"));
    assert!(tool.ok().ends_with("echo") && heard.is_empty());
}

#[test]
fn a_proxy_that_cannot_be_used_is_not_gone_round() {
    let (tool, _) = behind("https://me:s3cret@", "", "", "");
    assert!(
        !tool
            .fails(125, &["ALL_PROXY", "--cap net"])
            .stderr
            .contains("s3cret")
    );
}
