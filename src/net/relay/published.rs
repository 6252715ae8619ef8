//! Ports of the sandbox on the host's loopback.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use tokio::net::{TcpSocket, TcpStream};

use super::connections::Shared;
use super::sockets::{family_of, listen};
use super::stream;
use crate::error::{Error, Result};
use crate::grants::Publish;
use crate::origin::Sourced;
use crate::plan::Host;

/// How long a client is kept waiting for a tool that is starting, or restarting.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn bind(ports: &[Sourced<Publish>]) -> Result<Vec<(Publish, TcpListener)>> {
    let mut ports = ports.to_vec();
    // The kernel must not pick a port that is asked for next.
    ports.sort_by_key(|port| port.value.host.is_none());
    let bind = |Sourced { value, origin }: Sourced<Publish>| {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, value.host.unwrap_or(0)));
        let listener = listen(address).map_err(|errno| {
            let inner = value.inner;
            let cause = match errno {
                Errno::ADDRINUSE => "it is in use".into(),
                Errno::ACCESS => "only root may listen on so low a port".into(),
                other => other.to_string(),
            };
            Error::new(format!(
                "cannot publish port {inner} ({origin}) at {address}: {cause}"
            ))
            .hint(format!(
                "-p auto:{inner} picks a free port, and -p PORT:{inner} names one"
            ))
        })?;
        Ok((value, listener.into()))
    };
    ports.into_iter().map(bind).collect()
}

pub async fn attend(shared: &Shared, outer: &TcpStream, port: u16) -> io::Result<()> {
    let inner = tokio::select! {
        biased;
        inner = reach(shared, port) => inner?,
        () = shared.ended() => return Err(ErrorKind::Interrupted.into()),
    };
    inner.set_nodelay(true)?;
    shared
        .join(&inner, outer)
        .await
        .inspect_err(|_| stream::reset(&inner))
}

async fn reach(shared: &Shared, port: u16) -> io::Result<TcpStream> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        for address in Host::LOCALHOST {
            if let Ok(inner) = connect(shared, (address, port).into()).await {
                return Ok(inner);
            }
        }
        let (shortest, longest) = (Duration::from_millis(2), Duration::from_millis(200));
        tokio::time::sleep((start.elapsed() / 4).clamp(shortest, longest)).await;
    }
    let trouble =
        format!("turned a client away: the tool did not listen on the published port {port}");
    shared.journal.trouble(trouble);
    Err(ErrorKind::ConnectionRefused.into())
}

async fn connect(shared: &Shared, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = shared.inside.socket(family_of(address))?;
    let inner = TcpSocket::from_std_stream(socket.into())
        .connect(address)
        .await?;
    // With nobody listening, a socket that is given that very port connects to itself.
    if inner.local_addr()? == address {
        stream::reset(&inner);
        return Err(ErrorKind::ConnectionRefused.into());
    }
    Ok(inner)
}
