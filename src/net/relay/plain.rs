//! One plain HTTP request and its response.
//!
//! A connection carries no second request. That one could be for another host, and the user's
//! proxy would serve it.

use std::io;

use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::connections::Shared;
use super::dial::Outer;
use super::pump::{Break, Flow, Pump};
use super::stream::{self, receive, send};
use crate::net::http::{self, Body, Plain};

const SWITCHING_PROTOCOLS: u16 = 101;

pub async fn exchange(
    shared: &Shared,
    client: &TcpStream,
    request: &Plain,
    outer: &Outer,
) -> io::Result<()> {
    let (pump, server) = (&shared.pump, &outer.stream);
    let head = match &outer.proxy_login {
        Some(login) => request.head_for_proxy(login),
        None => request.head(),
    };
    let (switch, switched) = oneshot::channel();
    let outward = async {
        send(server, &head).await.map_err(Break::Sink)?;
        match request.body {
            Body::Length(length) => pump.exactly(length, client, server).await?,
            Body::Chunked => chunks(pump, client, server).await?,
        }
        if request.asks_for_upgrade && switched.await.is_ok() {
            return pump.all(client, server).await;
        }
        stream::discard(client).await.map_err(Break::Source)?;
        stream::close_half(server);
        Ok(())
    };
    let inward = async {
        let status = heads(server, client, request).await?;
        match status {
            // Nobody listens if the client did not ask for it.
            SWITCHING_PROTOCOLS => drop(switch.send(())),
            _ => drop(switch),
        }
        pump.all(server, client).await
    };
    shared.both_ways(server, outward, inward).await
}

/// Passes on interim responses and the head of the last one, whose status it gives.
async fn heads(server: &TcpStream, client: &TcpStream, request: &Plain) -> Result<u16, Break> {
    loop {
        let response = match receive(server, http::response).await {
            Ok(response) => response,
            Err(cause) => {
                let text = format!("no valid response from {}: {cause}", request.to);
                let failure = http::failure(502, &text);
                send(client, failure.as_bytes())
                    .await
                    .map_err(Break::Sink)?;
                return Err(Break::Source(cause));
            }
        };
        send(client, &response.head).await.map_err(Break::Sink)?;
        if response.status >= 200 || response.status == SWITCHING_PROTOCOLS {
            return Ok(response.status);
        }
    }
}

/// Writes the framing anew, so that the next reader cannot see it differently. Trailers are dropped.
async fn chunks(pump: &Pump, client: &TcpStream, server: &TcpStream) -> Flow {
    loop {
        let size = receive(client, http::chunk_size)
            .await
            .map_err(Break::Source)?;
        let line = format!("{size:x}\r\n");
        send(server, line.as_bytes()).await.map_err(Break::Sink)?;
        pump.exactly(size, client, server).await?;
        receive(client, http::chunk_end)
            .await
            .map_err(Break::Source)?;
        send(server, b"\r\n").await.map_err(Break::Sink)?;
        if size == 0 {
            return Ok(());
        }
    }
}
