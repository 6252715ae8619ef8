//! The proxy that the tool is told of: HTTP and SOCKS5 on one port.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::net::TcpStream;

use super::connections::Shared;
use super::dial::{Failure, Refusal, Route};
use super::plain;
use super::stream::{self, receive, send, within};
use crate::net::http::{self, Request};
use crate::net::socks;
use crate::plan::Destination;

/// How long a client has for its whole request. A tunnel may then be idle for ever.
const PATIENCE: Duration = Duration::from_secs(10);

enum Asked {
    Http(io::Result<Request>),
    /// Or the status to refuse it with.
    Socks(Result<Destination, u8>),
}

pub async fn attend(shared: &Shared, client: &TcpStream) -> io::Result<()> {
    let asked = within(PATIENCE, listen_to(client)).await?;
    let dial = |to, route| shared.while_wanted(shared.dial(to, route));
    let refusal = match &asked {
        Asked::Http(Ok(Request::Connect(to))) => match dial(to, Route::Tunnel).await? {
            Ok(outer) => {
                send(client, b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
                return shared.join(client, &outer.stream).await;
            }
            Err(failure) => in_http(to, &failure),
        },
        Asked::Http(Ok(Request::Plain(request))) => match dial(&request.to, Route::Http).await? {
            Ok(outer) => return plain::exchange(shared, client, request, &outer).await,
            Err(failure) => in_http(&request.to, &failure),
        },
        Asked::Http(Err(cause)) => {
            http::failure(400, &format!("cannot relay this request: {cause}")).into()
        }
        Asked::Socks(Ok(to)) => match dial(to, Route::Tunnel).await? {
            Ok(outer) => {
                send(client, &socks::reply(socks::SUCCEEDED)).await?;
                return shared.join(client, &outer.stream).await;
            }
            Err(failure) => socks::reply(in_socks(&failure)).into(),
        },
        Asked::Socks(Err(status)) => socks::reply(*status).into(),
    };
    send(client, &refusal).await?;
    stream::close_half(client);
    within(PATIENCE, stream::discard(client)).await
}

async fn listen_to(client: &TcpStream) -> io::Result<Asked> {
    let mut first = [0];
    client.peek(&mut first).await?;
    if first != [socks::VERSION] {
        return Ok(Asked::Http(receive(client, http::request).await));
    }
    if !receive(client, socks::greeting)
        .await?
        .contains(&socks::NO_LOGIN)
    {
        send(client, &[socks::VERSION, socks::NO_METHOD]).await?;
        return Err(ErrorKind::Unsupported.into());
    }
    send(client, &[socks::VERSION, socks::NO_LOGIN]).await?;
    let socks::Message { code, host, port } = receive(client, socks::message).await?;
    Ok(Asked::Socks(match (code, host) {
        (socks::CONNECT, Some(host)) if port != 0 => Ok(Destination { host, port }),
        (socks::CONNECT, _) => Err(socks::FAILED),
        _ => Err(socks::UNSUPPORTED),
    }))
}

fn in_http(to: &Destination, failure: &Failure) -> Vec<u8> {
    let (status, text) = match failure {
        Failure::Refused(Refusal::NotAllowed) => (403, format!("{to} is not an allowed host")),
        Failure::Refused(_) => (403, format!("{to} has an address that is not allowed")),
        Failure::Unreachable(cause) => (502, format!("cannot reach {to}: {cause}")),
    };
    http::failure(status, &text).into()
}

fn in_socks(failure: &Failure) -> u8 {
    match failure {
        Failure::Refused(_) => socks::NOT_ALLOWED,
        Failure::Unreachable(cause) if cause.kind() == ErrorKind::ConnectionRefused => {
            socks::REFUSED
        }
        Failure::Unreachable(_) => socks::UNREACHABLE,
    }
}
