//! The heads of HTTP/1 messages, as a proxy reads and rewrites them (RFC 9112).

use httparse::{EMPTY_HEADER, Header, Status};

use super::{Malformed, Parsed};
use crate::plan::Destination;

const MOST_HEADERS: usize = 256;
const NOT_HTTP: Malformed = Malformed("it is not HTTP/1");

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Connect(Destination),
    Plain(Plain),
}

/// A request for an `http://` URL.
#[derive(Debug, PartialEq, Eq)]
pub struct Plain {
    pub to: Destination,
    pub body: Body,
    pub asks_for_upgrade: bool,
    method: String,
    /// Starts with a slash.
    path: String,
    minor_version: u8,
    headers: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Length(u64),
    Chunked,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    /// To pass on. A final one says that the connection ends with it.
    pub head: Vec<u8>,
}

pub fn request(bytes: &[u8]) -> Parsed<Request> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let Status::Complete(length) = head.parse(bytes).map_err(|_| NOT_HTTP)? else {
        return Ok(None);
    };
    let (Some(method), Some(target), Some(minor_version)) = (head.method, head.path, head.version)
    else {
        return Err(NOT_HTTP);
    };
    let destination = |text, port| {
        Destination::parse(text, port).ok_or(Malformed("it names no valid host and port"))
    };
    if method.eq_ignore_ascii_case("CONNECT") {
        return Ok(Some((Request::Connect(destination(target, None)?), length)));
    }

    let (_, rest) = (target.split_once("://"))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))
        .ok_or(Malformed("it is neither CONNECT nor for an http:// URL"))?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let asks_for_upgrade = values(head.headers, "upgrade").next().is_some();
    let ours = ["host", "proxy-authorization", "proxy-connection"];
    let plain = Plain {
        to: destination(authority, Some(80))?,
        body: body(head.headers, minor_version)?,
        asks_for_upgrade,
        method: method.into(),
        path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
        minor_version,
        headers: lines(head.headers, &ours, !asks_for_upgrade),
    };
    Ok(Some((Request::Plain(plain), length)))
}

/// Refuses what the next reader might measure otherwise, and so find a second request in.
fn body(headers: &[Header], minor_version: u8) -> Result<Body, Malformed> {
    let lengths: Vec<_> = values(headers, "content-length").collect();
    let codings: Vec<_> = values(headers, "transfer-encoding").collect();
    let body = match (&lengths[..], &codings[..]) {
        ([], []) => Some(Body::Length(0)),
        ([digits], []) if digits.iter().all(u8::is_ascii_digit) => String::from_utf8_lossy(digits)
            .parse()
            .ok()
            .map(Body::Length),
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") && minor_version == 1 => {
            Some(Body::Chunked)
        }
        _ => None,
    };
    body.ok_or(Malformed("the length of its body is unclear"))
}

impl Plain {
    /// For the server itself.
    pub fn head(&self) -> Vec<u8> {
        self.head_with("", b"")
    }

    /// For another proxy. `login` is empty or a whole header line.
    pub fn head_for_proxy(&self, login: &[u8]) -> Vec<u8> {
        self.head_with(&format!("http://{}", self.authority()), login)
    }

    fn head_with(&self, origin: &str, login: &[u8]) -> Vec<u8> {
        let Self {
            method,
            path,
            minor_version,
            ..
        } = self;
        let host = self.authority();
        let start = format!("{method} {origin}{path} HTTP/1.{minor_version}\r\nHost: {host}\r\n");
        [start.as_bytes(), login, &self.headers].concat()
    }

    fn authority(&self) -> String {
        match self.to.port {
            80 => self.to.host.to_string(),
            _ => self.to.to_string(),
        }
    }
}

pub fn response(bytes: &[u8]) -> Parsed<Response> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let Status::Complete(length) = head.parse(bytes).map_err(|_| NOT_HTTP)? else {
        return Ok(None);
    };
    let (Some(minor_version), Some(status)) = (head.version, head.code) else {
        return Err(NOT_HTTP);
    };
    let reason = head.reason.unwrap_or_default();
    let start = format!("HTTP/1.{minor_version} {status:03} {reason}\r\n");
    let lines = lines(head.headers, &["proxy-connection"], status >= 200);
    let head = [start.into_bytes(), lines].concat();
    Ok(Some((Response { status, head }, length)))
}

/// The line in front of a chunk.
pub fn chunk_size(bytes: &[u8]) -> Parsed<u64> {
    // httparse would take a line with no digits for the last chunk.
    let has_digit = bytes.first().is_none_or(u8::is_ascii_hexdigit);
    match httparse::parse_chunk_size(bytes) {
        Ok(Status::Complete((length, size))) if has_digit => Ok(Some((size, length))),
        Ok(Status::Partial) if has_digit => Ok(None),
        _ => Err(Malformed("a chunk has no valid size")),
    }
}

/// The empty line after a chunk, or the fields and the empty line after the last one.
pub fn chunk_end(bytes: &[u8]) -> Parsed<()> {
    match httparse::parse_headers(bytes, &mut [EMPTY_HEADER; MOST_HEADERS]) {
        Ok(Status::Complete((length, _))) => Ok(Some(((), length))),
        Ok(Status::Partial) => Ok(None),
        Err(_) => Err(Malformed("a chunk is longer than it says")),
    }
}

/// The proxy's own answer. Many clients show only the status line, so that has the text too.
pub fn failure(status: u16, text: &str) -> String {
    let body = format!("boks: {text}\n");
    format!(
        "HTTP/1.1 {status} boks: {text}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    )
}

fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(|h| h.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value)
}

/// The rest of a head, without the headers in `dropped`.
fn lines(headers: &[Header], dropped: &[&str], closes: bool) -> Vec<u8> {
    let replaced = if closes {
        &["connection", "keep-alive"][..]
    } else {
        &[]
    };
    let mut lines = Vec::new();
    for Header { name, value } in headers {
        if !(dropped.iter().chain(replaced)).any(|other| name.eq_ignore_ascii_case(other)) {
            lines.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
    }
    if closes {
        lines.extend(b"Connection: close\r\n");
    }
    lines.extend(b"\r\n");
    lines
}
