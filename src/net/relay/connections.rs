//! Taking connections, and seeing each one through.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::net::SocketFlags;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};

use super::dial::{self, Dialer, Route};
use super::journal::Journal;
use super::pump::{self, Pump};
use super::{FLUSH, Inside, proxy, published, stream};
use crate::plan::{Destination, Service};

/// How long a connection that is still being made is pursued once the tool is gone.
const LAST_CALL: Duration = Duration::from_millis(500);

/// What all connections have in common.
pub struct Shared {
    pub inside: Box<dyn Inside>,
    pub dialer: Dialer,
    pub pump: Pump,
    pub journal: Arc<Journal>,
    pub alive: watch::Receiver<()>,
    /// A permit for each connection.
    pub room: Arc<Semaphore>,
    /// How many connections have come to the published ports.
    pub visits: Arc<AtomicU64>,
}

/// What a listener is for.
#[derive(Clone)]
pub enum Purpose {
    Published(u16),
    Outlet(Service),
}

impl Shared {
    pub async fn ended(&self) {
        // Nothing is ever sent, so this returns when the sender is dropped.
        let _ = self.alive.clone().changed().await;
    }

    /// Gives up on `work` soon after the sandbox has gone.
    pub async fn while_wanted<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let too_late = async {
            self.ended().await;
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            done = work => Ok(done),
            () = too_late => Err(io::ErrorKind::Interrupted.into()),
        }
    }

    pub async fn accept_all(self: Arc<Self>, listener: tokio::net::TcpListener, purpose: Purpose) {
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.ended() => break,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((peer, _)) => self.admit(peer, &purpose).await,
                // Descriptors or memory are short, until some connection ends.
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        // A tool may connect, write and exit before the runtime has heard of it.
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        while let Purpose::Outlet(_) = purpose
            && let Ok(accepted) = rustix::net::accept_with(&listener, flags)
            && let Ok(peer) = TcpStream::from_std(accepted.into())
        {
            self.admit(peer, &purpose).await;
        }
    }

    async fn admit(self: &Arc<Self>, peer: TcpStream, purpose: &Purpose) {
        self.visits
            .fetch_add(matches!(purpose, Purpose::Published(_)).into(), Relaxed);
        let permit = self.room.clone().acquire_owned().await;
        let (shared, purpose) = (self.clone(), purpose.clone());
        tokio::spawn(async move {
            // The peers learn of a failure by the reset; there is no one else to tell.
            let _ = shared.attend(peer, purpose).await;
            drop(permit);
        });
    }

    async fn attend(&self, peer: TcpStream, purpose: Purpose) -> io::Result<()> {
        peer.set_nodelay(true)?;
        let attended = match &purpose {
            Purpose::Published(port) => published::attend(self, &peer, *port).await,
            Purpose::Outlet(Service::Proxy) => proxy::attend(self, &peer).await,
            Purpose::Outlet(Service::Forward(to)) => self.lead(&peer, to, Route::Forward).await,
            Purpose::Outlet(Service::Allowed(to)) => self.lead(&peer, to, Route::Raw).await,
        };
        attended.inspect_err(|_| stream::reset(&peer))
    }

    /// For an outlet with one destination, which has no way to tell the tool why it failed.
    async fn lead(&self, inner: &TcpStream, to: &Destination, route: Route) -> io::Result<()> {
        match self.while_wanted(self.dial(to, route)).await? {
            Ok(outer) => self.join(inner, &outer.stream).await,
            Err(failure) => {
                if let dial::Failure::Unreachable(cause) = failure {
                    self.journal.trouble(format!("cannot reach {to}: {cause}"));
                }
                Err(io::ErrorKind::ConnectionRefused.into())
            }
        }
    }

    pub async fn dial(&self, to: &Destination, route: Route) -> Result<dial::Outer, dial::Failure> {
        let dialed = self.dialer.dial(to, route).await;
        if let Err(dial::Failure::Refused(why)) = dialed {
            self.journal.refused(to, why);
        }
        dialed
    }

    /// Carries bytes both ways until the connection is over.
    pub async fn join(&self, inner: &TcpStream, outer: &TcpStream) -> io::Result<()> {
        let (outward, inward) = (self.pump.all(inner, outer), self.pump.all(outer, inner));
        self.both_ways(outer, outward, inward).await
    }

    /// An error resets `outer`, and the caller resets the other side.
    pub async fn both_ways(
        &self,
        outer: &TcpStream,
        outward: impl Future<Output = pump::Flow>,
        inward: impl Future<Output = pump::Flow>,
    ) -> io::Result<()> {
        let inward = async {
            tokio::select! {
                flow = inward => flow,
                () = self.ended() => Ok(()),
            }
        };
        let finished = pump::finish_both(outward, inward, FLUSH).await;
        finished.inspect_err(|_| stream::reset(outer))
    }
}
