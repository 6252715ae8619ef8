//! Carries TCP between a sandbox's network and the host's, on one thread of the supervisor.
//!
//! A socket stays in the network that it was made in, whoever holds it. So the relay needs no
//! interface, only sockets from inside, which the backend supplies as an [`Inside`].

mod dial;
mod journal;
mod plain;
mod proxy;
mod published;
mod pump;
mod stream;
mod upstream;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};

use crate::error::Result;
use crate::grants::Publish;
use crate::plan::{Destination, Links, Service};
use dial::{Dialer, Route};
use journal::Journal;
use pump::Pump;

/// More than this many connections wait their turn.
const MOST_CONNECTIONS: u32 = 16_384;
/// How long the outside gets to take what the tool sent last.
const FLUSH: Duration = Duration::from_secs(5);
/// How long a connection that is still being made is pursued once the tool is gone.
const LAST_CALL: Duration = Duration::from_millis(500);

/// The sandbox's network, as a source of non-blocking TCP sockets.
pub trait Inside: Send + Sync + 'static {
    /// The listener of the plan's next outlet. `None` where IPv6 is missing.
    fn next_outlet(&self) -> io::Result<Option<OwnedFd>>;

    /// A new socket, not yet connected.
    fn socket(&self, family: AddressFamily) -> io::Result<OwnedFd>;
}

/// A relay that holds its ports on the host, and does not serve yet.
pub struct Relay {
    published: Vec<(Publish, TcpListener)>,
    outlets: Vec<Service>,
    dialer: Dialer,
}

pub struct Running {
    thread: JoinHandle<()>,
    /// Dropped to say that the sandbox is gone.
    alive: watch::Sender<()>,
    journal: Arc<Journal>,
    callers_limit: Rlimit,
    visits: Arc<AtomicU64>,
}

/// What all connections have in common.
struct Shared {
    inside: Box<dyn Inside>,
    dialer: Dialer,
    pump: Pump,
    journal: Arc<Journal>,
    alive: watch::Receiver<()>,
    /// A permit for each connection.
    room: Arc<Semaphore>,
    /// How many connections have come to the published ports.
    visits: Arc<AtomicU64>,
}

/// What a listener is for.
#[derive(Clone)]
enum Purpose {
    Published(u16),
    Outlet(Service),
}

/// A socket for use on loopback. It does not allocate, and neither does [`listen`].
pub fn socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    // Where BBR is the default, it would pace each packet with a timer. A refusal only costs speed.
    let _ = rustix::net::sockopt::set_tcp_congestion(&socket, "reno");
    Ok(socket)
}

pub fn listen(address: SocketAddr) -> rustix::io::Result<OwnedFd> {
    let listener = socket(family_of(address))?;
    // Otherwise the last run's closed connections would hold the port for a minute.
    rustix::net::sockopt::set_socket_reuseaddr(&listener, true)?;
    rustix::net::bind(&listener, &address)?;
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

fn family_of(address: SocketAddr) -> AddressFamily {
    match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    }
}

impl Relay {
    pub fn bind(links: &Links) -> Result<Self> {
        let outlets = links.outlets.iter();
        Ok(Self {
            published: published::bind(&links.published)?,
            outlets: outlets.map(|outlet| outlet.value.service.clone()).collect(),
            dialer: Dialer::new(&links.allowed)?,
        })
    }

    /// Each published port as it was asked for, and the host's address that it got.
    pub fn published(&self) -> impl Iterator<Item = (Publish, SocketAddr)> {
        let all = self.published.iter();
        all.filter_map(|(asked, listener)| Some((*asked, listener.local_addr().ok()?)))
    }

    /// Call it once the sandbox exists, which is not to inherit the raised limit on open files.
    pub fn start(self, inside: impl Inside) -> io::Result<Running> {
        let callers_limit = rustix::process::getrlimit(Resource::Nofile);
        let files = callers_limit.maximum;
        let raised = Rlimit {
            current: files,
            maximum: files,
        };
        rustix::process::setrlimit(Resource::Nofile, raised)?;
        // Two sockets each, and a third while addresses race.
        let spare = files
            .unwrap_or(u64::MAX)
            .saturating_sub(32 + self.outlets.len() as u64);
        let most = (spare / 3).clamp(1, MOST_CONNECTIONS.into()) as u32;

        let (alive, watched) = watch::channel(());
        let (journal, visits) = (Arc::new(Journal::default()), Arc::<AtomicU64>::default());
        let shared = Arc::new(Shared {
            inside: Box::new(inside),
            dialer: self.dialer,
            pump: Pump::new()?,
            journal: journal.clone(),
            alive: watched,
            visits: visits.clone(),
            room: Arc::new(Semaphore::new(most as usize)),
        });
        let serve = move || {
            if let Err(cause) = serve(&shared, self.published, self.outlets, most) {
                shared
                    .journal
                    .trouble(format!("the relay stopped: {cause}"));
            }
        };
        let thread = std::thread::Builder::new()
            .name("relay".into())
            .spawn(serve)?;
        Ok(Running {
            thread,
            alive,
            journal,
            callers_limit,
            visits,
        })
    }
}

impl Running {
    /// How many have come to the published ports.
    pub fn connections(&self) -> u64 {
        self.visits.load(Relaxed)
    }

    /// What there is to tell the user so far, a line each.
    pub fn notices(&self) -> Vec<String> {
        self.journal.lines()
    }

    /// Once the sandbox is gone: delivers what the tool sent last, and gives all notices.
    pub fn finish(self) -> Vec<String> {
        drop(self.alive);
        // A panic has been printed already, and lowering a limit cannot fail.
        let _ = self.thread.join();
        let _ = rustix::process::setrlimit(Resource::Nofile, self.callers_limit);
        self.journal.lines()
    }
}

fn serve(
    shared: &Arc<Shared>,
    published: Vec<(Publish, TcpListener)>,
    outlets: Vec<Service>,
    most_connections: u32,
) -> io::Result<()> {
    let published = published.into_iter();
    let mut listeners: Vec<_> = published
        .map(|(p, l)| (Purpose::Published(p.inner), l))
        .collect();
    for service in outlets {
        let listener = shared.inside.next_outlet()?;
        listeners.extend(listener.map(|fd| (Purpose::Outlet(service), fd.into())));
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(64)
        .build()?;
    let served = runtime.block_on(async {
        let mut acceptors = tokio::task::JoinSet::new();
        for (purpose, listener) in listeners {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            acceptors.spawn(shared.clone().accept_all(listener, purpose));
        }
        shared.ended().await;
        let flushed = async {
            acceptors.join_all().await;
            shared.room.acquire_many(most_connections).await
        };
        if tokio::time::timeout(FLUSH, flushed).await.is_err() {
            let loss = "a peer did not take the last of what the tool sent, which is lost";
            shared.journal.trouble(loss.into());
        }
        Ok(())
    });
    // A name lookup cannot be interrupted, and nobody needs its answer now.
    runtime.shutdown_background();
    served
}

impl Shared {
    async fn ended(&self) {
        // Nothing is ever sent, so this returns when the sender is dropped.
        let _ = self.alive.clone().changed().await;
    }

    /// Gives up on `work` soon after the sandbox has gone.
    async fn while_wanted<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let too_late = async {
            self.ended().await;
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            done = work => Ok(done),
            () = too_late => Err(io::ErrorKind::Interrupted.into()),
        }
    }

    async fn accept_all(self: Arc<Self>, listener: tokio::net::TcpListener, purpose: Purpose) {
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

    async fn dial(&self, to: &Destination, route: Route) -> Result<dial::Outer, dial::Failure> {
        let dialed = self.dialer.dial(to, route).await;
        if let Err(dial::Failure::Refused(why)) = dialed {
            self.journal.refused(to, why);
        }
        dialed
    }

    /// Carries bytes both ways until the connection is over.
    async fn join(&self, inner: &TcpStream, outer: &TcpStream) -> io::Result<()> {
        let (outward, inward) = (self.pump.all(inner, outer), self.pump.all(outer, inner));
        self.both_ways(outer, outward, inward).await
    }

    /// An error resets `outer`, and the caller resets the other side.
    async fn both_ways(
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
