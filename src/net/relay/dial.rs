//! The one way out: checks a destination, resolves it once, and connects to what it checked.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::io::Errno;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::sockets::{family_of, socket};
use super::stream::within;
use super::upstream::Proxies;
use crate::error::Result;
use crate::net::addresses::reach_needed;
use crate::origin::Sourced;
use crate::plan::{Destination, Host, HostRule, Reach};

const PATIENCE: Duration = Duration::from_secs(60);
/// Behind a proxy there may be no resolver that answers.
const PATIENCE_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// How long one address gets before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Dialer {
    rules: Vec<HostRule>,
    proxies: Option<Proxies>,
}

/// How a connection was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// By `--forward`, which is its own rule.
    Forward,
    /// By a program that uses no proxy.
    Raw,
    /// By CONNECT or SOCKS.
    Tunnel,
    /// For one plain HTTP request.
    Http,
}

pub struct Outer {
    pub stream: TcpStream,
    /// Set if the peer is the user's HTTP proxy, to the header line that logs in to it, if any.
    pub proxy_login: Option<Vec<u8>>,
}

pub enum Failure {
    Refused(Refusal),
    Unreachable(io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    NotAllowed,
    /// Its rule covers public addresses only.
    Private,
    /// No rule covers its address.
    LinkLocal,
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Unreachable(cause)
    }
}

impl Dialer {
    pub fn new(rules: &[Sourced<HostRule>]) -> Result<Self> {
        Ok(Self {
            rules: rules.iter().map(|rule| rule.value.clone()).collect(),
            proxies: if rules.is_empty() {
                None
            } else {
                Proxies::from_env()?
            },
        })
    }

    pub async fn dial(&self, to: &Destination, route: Route) -> Result<Outer, Failure> {
        // This comes first because even a lookup carries a message out.
        let reach = match route {
            Route::Forward => Some(Reach::Private),
            _ => (self
                .rules
                .iter()
                .filter(|rule| rule.allows(to))
                .map(|rule| rule.reach))
            .max(),
        };
        let reach = reach.ok_or(Failure::Refused(Refusal::NotAllowed))?;
        let proxy = self.proxies.as_ref().and_then(|all| all.choose(to, route));
        let addresses = match proxy {
            Some(_) => within(PATIENCE_BEHIND_PROXY, resolve(to))
                .await
                .unwrap_or_default(),
            None => resolve(to).await?,
        };
        if !matches!((route, &to.host), (Route::Forward, Host::Address(_))) {
            vet(&addresses, reach, is_own).map_err(Failure::Refused)?;
        }
        // A proxy's loopback is not this machine's.
        let is_here = addresses.iter().any(|address| address.ip().is_loopback());
        let outer = async {
            match proxy.filter(|_| !is_here) {
                Some(proxy) => proxy.open(to, route).await,
                None => Ok(Outer {
                    stream: connect(addresses).await?,
                    proxy_login: None,
                }),
            }
        };
        Ok(within(PATIENCE, outer).await?)
    }
}

fn vet(
    addresses: &[SocketAddr],
    reach: Reach,
    is_own: fn(SocketAddr) -> bool,
) -> Result<(), Refusal> {
    let needs = addresses.iter().map(|address| reach_needed(address.ip()));
    let needs: Vec<_> = needs.collect::<Option<_>>().ok_or(Refusal::LinkLocal)?;
    let is_private = || needs.contains(&Reach::Private) || addresses.iter().copied().any(is_own);
    match reach {
        Reach::Public if is_private() => Err(Refusal::Private),
        _ => Ok(()),
    }
}

/// From this machine, its public address leads past the firewall. Only that one can be a source,
/// and connecting a UDP socket sends nothing.
fn is_own(address: SocketAddr) -> bool {
    let routed = UdpSocket::bind((address.ip(), 0)).and_then(|socket| socket.connect(address));
    let foreign = [Errno::ADDRNOTAVAIL, Errno::AFNOSUPPORT, Errno::NETUNREACH];
    !routed.is_err_and(|cause| Errno::from_io_error(&cause).is_some_and(|e| foreign.contains(&e)))
}

pub async fn resolve(to: &Destination) -> io::Result<Vec<SocketAddr>> {
    match &to.host {
        Host::Address(address) => Ok(vec![(*address, to.port).into()]),
        // Not every hosts file has it, and a name server must not decide what it means.
        Host::Name(_) if to.host.is_loopback() => {
            Ok(Host::LOCALHOST.map(|ip| (ip, to.port).into()).into())
        }
        Host::Name(name) => {
            crate::sys::entry::use_built_in_resolver();
            let found = tokio::net::lookup_host((name.as_str(), to.port)).await?;
            Ok(found
                .map(|found| (found.ip().to_canonical(), to.port).into())
                .collect())
        }
    }
}

/// The first of `addresses` that answers.
pub async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut untried, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut failure = io::Error::from(ErrorKind::HostUnreachable);
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(attempt(address));
        }
        let attempt = tokio::select! {
            attempt = attempts.join_next() => attempt,
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => continue,
        };
        match attempt.ok_or(failure)?? {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                rustix::net::sockopt::set_socket_keepalive(&stream, true)?;
                return Ok(stream);
            }
            Err(cause) => failure = cause,
        }
    }
}

async fn attempt(address: SocketAddr) -> io::Result<TcpStream> {
    if !address.ip().is_loopback() {
        return TcpStream::connect(address).await;
    }
    let socket = socket(family_of(address))?;
    TcpSocket::from_std_stream(socket.into())
        .connect(address)
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_address_spoils_a_name() {
        let verdict = |texts: &str, reach| {
            let address = |text: &str| SocketAddr::new(text.parse().unwrap(), 443);
            let addresses: Vec<_> = texts.split(' ').map(address).collect();
            vet(&addresses, reach, |own| own.ip().to_string() == "11.0.0.9")
        };
        assert_eq!(verdict("11.0.0.1 2a00::1", Reach::Public), Ok(()));
        for private in ["11.0.0.1 10.0.0.1", "::1 11.0.0.1", "11.0.0.9"] {
            assert_eq!(verdict(private, Reach::Public), Err(Refusal::Private));
            assert_eq!(verdict(private, Reach::Private), Ok(()));
        }
        for reach in [Reach::Public, Reach::Private] {
            assert_eq!(
                verdict("10.0.0.1 169.254.0.1", reach),
                Err(Refusal::LinkLocal)
            );
        }
    }
}
