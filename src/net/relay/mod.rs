//! Carries TCP between a sandbox's network and the host's, on one thread of the supervisor.
//!
//! A socket stays in the network that it was made in, whoever holds it. So the relay needs no
//! interface, only sockets from inside, which the backend supplies as an [`Inside`].

mod connections;
mod dial;
mod journal;
mod plain;
mod proxy;
mod published;
mod pump;
mod sockets;
mod stream;
mod upstream;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::net::AddressFamily;
use rustix::process::{Resource, Rlimit};
use tokio::sync::{Semaphore, watch};

use crate::error::Result;
use crate::grants::Publish;
use crate::plan::{Links, Service};
use connections::{Purpose, Shared};
use dial::Dialer;
use journal::Journal;
use pump::Pump;
pub use sockets::{listen, socket};

/// More than this many connections wait their turn.
const MOST_CONNECTIONS: u32 = 16_384;
/// How long the outside gets to take what the tool sent last.
const FLUSH: Duration = Duration::from_secs(5);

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
