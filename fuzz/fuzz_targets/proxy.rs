//! The proxy's parsers agree with themselves however bytes arrive, and what they pass on reads
//! back as the same one request.

#![no_main]

use std::fmt::Debug;

use boks::net::http::{self, Request};
use boks::net::{Parsed, socks};
use boks::plan::{Destination, HostRule};

/// The relay takes what it has seen whenever a parser asks for more, so a message must not turn out
/// to end before that.
fn parsed<T: PartialEq + Debug>(parse: fn(&[u8]) -> Parsed<T>, bytes: &[u8]) -> Option<T> {
    let (message, length) = parse(bytes).ok()??;
    assert_eq!(parse(&bytes[..length]).unwrap().unwrap().0, message);
    for shorter in [0, length / 2, length - 1] {
        assert!(!matches!(parse(&bytes[..shorter]), Ok(Some(_))));
    }
    for taken in [length, (length + bytes.len()) / 2] {
        assert_ne!(parse(&bytes[..taken]), Ok(None));
    }
    Some(message)
}

fn has_one_spelling(to: &Destination) {
    let text = to.to_string();
    assert!(
        text.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte))
    );
    assert_eq!(Destination::parse(&text, None).as_ref(), Some(to));
    let request = socks::request(to);
    assert_eq!(
        parsed(socks::message, &request).unwrap().host.as_ref(),
        Some(&to.host)
    );
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match parsed(http::request, bytes) {
        Some(Request::Connect(to)) => has_one_spelling(&to),
        Some(Request::Plain(plain)) => {
            has_one_spelling(&plain.to);
            let head = plain.head_for_proxy(b"");
            // The two headers that are added may take it past the limit.
            if head.split(|&byte| byte == b'\n').count() < 256 {
                let again = http::request(&head);
                assert_eq!(again, Ok(Some((Request::Plain(plain), head.len()))));
            }
        }
        None => {}
    }
    if let Some(socks::Message {
        host: Some(host), ..
    }) = parsed(socks::message, bytes)
    {
        has_one_spelling(&Destination { host, port: 1 });
    }
    parsed(http::response, bytes);
    parsed(http::chunk_size, bytes);
    parsed(http::chunk_end, bytes);
    parsed(socks::greeting, bytes);
    if let Some(rule) = str::from_utf8(bytes)
        .ok()
        .and_then(|text| text.parse::<HostRule>().ok())
    {
        assert_eq!(rule.to_string().parse().ok(), Some(rule));
    }
});
