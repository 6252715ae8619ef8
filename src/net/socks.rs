//! SOCKS5 messages (RFC 1928), as a server and as a client.

use std::net::IpAddr;

use super::{Malformed, Parsed};
use crate::plan::{Destination, Host};

pub const VERSION: u8 = 5;

pub const NO_LOGIN: u8 = 0;
pub const PASSWORD: u8 = 2;
pub const NO_METHOD: u8 = 0xff;

pub const CONNECT: u8 = 1;

pub const SUCCEEDED: u8 = 0;
pub const FAILED: u8 = 1;
pub const NOT_ALLOWED: u8 = 2;
pub const UNREACHABLE: u8 = 4;
pub const REFUSED: u8 = 5;
pub const UNSUPPORTED: u8 = 7;

/// A request or a reply, which have one form.
#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    /// A request's command, or a reply's status.
    pub code: u8,
    /// `None` if it is no valid name.
    pub host: Option<Host>,
    pub port: u16,
}

/// Gives the methods that a client offers.
pub fn greeting(bytes: &[u8]) -> Parsed<Vec<u8>> {
    match bytes {
        [] | [VERSION] => Ok(None),
        [VERSION, count, rest @ ..] => {
            let methods = rest.get(..usize::from(*count));
            Ok(methods.map(|methods| (methods.to_vec(), 2 + methods.len())))
        }
        _ => Err(Malformed("it is not SOCKS5")),
    }
}

/// Gives the second byte of a server's answer to a greeting or a login.
pub fn verdict(bytes: &[u8]) -> Parsed<u8> {
    Ok(bytes.get(1).map(|&verdict| (verdict, 2)))
}

pub fn message(bytes: &[u8]) -> Parsed<Message> {
    let Some((&[version, code, _, kind], rest)) = bytes.split_first_chunk() else {
        return Ok(None);
    };
    let name = |name| str::from_utf8(name).ok().and_then(Host::parse);
    let split = match (version, kind) {
        (VERSION, 1) => (rest.split_first_chunk::<4>())
            .map(|(octets, rest)| (Some(IpAddr::from(*octets).into()), rest)),
        (VERSION, 4) => (rest.split_first_chunk::<16>())
            .map(|(octets, rest)| (Some(IpAddr::from(*octets).into()), rest)),
        (VERSION, 3) => (rest.split_first())
            .and_then(|(&length, rest)| rest.split_at_checked(length.into()))
            .map(|(text, rest)| (name(text), rest)),
        _ => return Err(Malformed("it is not SOCKS5")),
    };
    Ok(split.and_then(|(host, rest)| {
        let (port, rest) = rest.split_first_chunk()?;
        let port = u16::from_be_bytes(*port);
        Some((Message { code, host, port }, bytes.len() - rest.len()))
    }))
}

pub fn request(to: &Destination) -> Vec<u8> {
    let host = match &to.host {
        Host::Address(IpAddr::V4(address)) => [&[1], &address.octets()[..]].concat(),
        Host::Address(IpAddr::V6(address)) => [&[4], &address.octets()[..]].concat(),
        Host::Name(name) => [&[3, name.len() as u8], name.as_bytes()].concat(),
    };
    [&[VERSION, CONNECT, 0], &host[..], &to.port.to_be_bytes()].concat()
}

/// It names no address: the host's own are not the tool's business.
pub fn reply(status: u8) -> [u8; 10] {
    [VERSION, status, 0, 1, 0, 0, 0, 0, 0, 0]
}

/// RFC 1929. `None` if a part is too long.
pub fn login(user: &str, password: &str) -> Option<Vec<u8>> {
    let counted = |text: &str| Some([&[text.len().try_into().ok()?], text.as_bytes()].concat());
    Some([vec![1], counted(user)?, counted(password)?].concat())
}
