//! The protocols that the proxy speaks.

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok";

fn exchange(fixture: &Fixture, request: impl AsRef<[u8]>) -> String {
    to_proxy(fixture, "--allow-host a.test").feed(request).ok()
}

#[test]
fn a_plain_request_reaches_the_host_in_its_url_and_goes_alone() {
    let (fixture, server) = (Fixture::new(), recorder(OK));
    let host = format!("a.test:{}", server.port);
    for (framing, sent, passed) in [
        ("Content-Length: 4", "body", "body"),
        (
            "Transfer-Encoding: chunked",
            "04;x=y\r\nbody\r\n0\r\nT: 1\r\n\r\n",
            "4\r\nbody\r\n0\r\n\r\n",
        ),
    ] {
        let request = format!(
            "POST http://{host}?q HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\n{framing}\r\n\r\n\
             {sent}GET http://b.test/ HTTP/1.1\r\n\r\n"
        );
        assert_eq!(
            exchange(&fixture, request),
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
        );
        assert_eq!(
            server.next(),
            format!(
                "POST /?q HTTP/1.1\r\nHost: {host}\r\n{framing}\r\nConnection: close\r\n\r\n{passed}"
            )
        );
    }
}

#[test]
fn a_websocket_is_carried_once_the_server_agrees() {
    let fixture = Fixture::new();
    let agreed =
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 101 Switching\r\nConnection: Upgrade\r\n\r\nframe";
    for (answer, is_carried) in [(agreed, true), (OK, false)] {
        let server = recorder(answer);
        let request = format!(
            "GET http://a.test:{}/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nframe",
            server.port
        );
        assert_eq!(exchange(&fixture, request) == agreed, is_carried);
        let heard = server.next();
        assert!(heard.contains("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
        assert_eq!(heard.ends_with("frame"), is_carried);
    }
}

#[test]
fn socks_follows_the_same_rules() {
    let (fixture, server) = (Fixture::new(), recorder("answer"));
    let ask = |command: u8, host: &[u8]| {
        let port = server.port.to_be_bytes();
        exchange(
            &fixture,
            [&[5, 1, 0, 5, command, 0], host, &port, b"question"].concat(),
        )
    };
    let reply = |status: char| format!("\x05\0\x05{status}\0\x01\0\0\0\0\0\0");
    assert_eq!(ask(1, b"\x03\x06b.test"), reply('\x02'));
    assert_eq!(ask(1, &[1, 127, 0, 0, 1]), reply('\x02'));
    assert_eq!(ask(1, b"\x03\x08a.test\0x"), reply('\x01'));
    assert_eq!(ask(3, b"\x03\x06a.test"), reply('\x07'));
    assert_eq!(ask(1, b"\x03\x06a.test"), reply('\0') + "answer");
    assert_eq!(server.next(), "question");
    assert!(server.results.try_recv().is_err());
}

#[test]
fn a_request_that_is_unclear_or_too_long_is_turned_away() {
    let (fixture, server) = (Fixture::new(), recorder(OK));
    let host = format!("a.test:{}", server.port);
    let with = |headers: &str| format!("POST http://{host}/ HTTP/1.1\r\n{headers}\r\n\r\n");
    for (request, cause) in [
        ("\x16\x03\x01 hello".into(), "not HTTP"),
        ("GET / HTTP/1.1\r\n\r\n".into(), "neither CONNECT"),
        (
            format!("GET https://{host}/ HTTP/1.1\r\n\r\n"),
            "neither CONNECT",
        ),
        (
            format!("GET http://b.test@{host}/ HTTP/1.1\r\n\r\n"),
            "no valid host",
        ),
        (tunnel_to("a.test"), "no valid host"),
        (
            with("Content-Length: 1\r\nTransfer-Encoding: chunked"),
            "unclear",
        ),
        (with("Content-Length: 1\r\nContent-Length: 2"), "unclear"),
        (with("Content-Length: +1"), "unclear"),
        (
            with(&format!("A: {}", "a".repeat(1 << 20))),
            "longer than 64 KiB",
        ),
    ] {
        let answer = exchange(&fixture, &request);
        assert!(
            answer.starts_with("HTTP/1.1 400 ") && answer.contains(cause),
            "{answer}"
        );
    }
    assert!(exchange(&fixture, with(&format!("A: {}", "a".repeat(60_000)))).ends_with("ok"));
    assert!(server.next().contains("aaa") && server.results.try_recv().is_err());
}

#[test]
fn a_host_that_is_down_is_a_bad_gateway() {
    let fixture = Fixture::new();
    let tool = fixture.probe("--allow-host a.test", &format!("talk {PROXY}"));
    let answer = in_own_network(&fixture, "args", &tool)
        .feed(tunnel_to("a.test:1"))
        .ok();
    assert!(
        answer.starts_with("HTTP/1.1 502 ") && answer.contains(REFUSED),
        "{answer}"
    );
}
