//! Hands the relay sockets that belong to the sandbox's network.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, Shutdown};
use rustix::process::{Pid, PidfdFlags};

use super::mounting::write_whole;
use super::wire::Channel;
use crate::error::{Context, Result};
use crate::net::relay::{self, Inside, Relay};
use crate::plan::{Network, Plan};
use crate::sys::process;
use crate::ui;

pub struct Bridge {
    /// Each published port, and its address on the host.
    pub ports: Vec<(u16, SocketAddr)>,
    outlets: Vec<SocketAddr>,
    /// Whether the tool, which has no capabilities, is to listen on a port below 1024.
    needs_low_ports: bool,
    /// For a socket of the new network, from the tool's process to init.
    handover: (Channel, Channel),
    inits_end: Channel,
    /// Until the supervisor starts it.
    relay: Mutex<Option<(Relay, RelaysEnd)>>,
}

/// It sends an address family. Init answers with an errno, or with zero and a socket.
struct RelaysEnd(Channel);

pub struct Running {
    relay: relay::Running,
    inits_end: OwnedFd,
}

impl Bridge {
    /// Before the clone. `None` if the plan has no links.
    pub fn prepare(plan: &Plan) -> Result<Option<Self>> {
        let links = match &plan.network {
            Network::Private(links) if !links.is_empty() => links,
            _ => return Ok(None),
        };
        let relay = Relay::bind(links)?;
        for (asked, address) in relay.published().filter(|(asked, _)| asked.host.is_none()) {
            ui::alert(format_args!(
                "port {} is published at {address}",
                asked.inner
            ));
        }
        let action = || "cannot start the relay";
        let (inits_end, relays_end) = Channel::pair().context(action)?;
        Ok(Some(Self {
            ports: relay
                .published()
                .map(|(asked, address)| (asked.inner, address))
                .collect(),
            outlets: links
                .outlets
                .iter()
                .map(|outlet| outlet.value.address)
                .collect(),
            needs_low_ports: links.published.iter().any(|port| port.value.inner < 1024),
            handover: Channel::pair().context(action)?,
            inits_end,
            relay: Mutex::new(Some((relay, RelaysEnd(relays_end)))),
        }))
    }

    /// In the tool's process, with loopback up.
    pub fn share_network(&self) -> rustix::io::Result<()> {
        let socket = relay::socket(AddressFamily::INET)?;
        self.handover.0.send_with(0, &[socket.as_fd()])
    }

    /// In init, before the mounts hide them. `None` if none has to change.
    pub fn kernel_settings(&self) -> Option<rustix::io::Result<OwnedFd>> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = || rustix::fs::open(c"/proc/sys", flags, Mode::empty());
        self.needs_low_ports.then(open)
    }

    /// In init, before the tool starts. It joins the network only now, so that making that overlaps
    /// with the mounts.
    pub fn join_network(&self, tool: Pid) -> rustix::io::Result<()> {
        let tool = rustix::process::pidfd_open(tool, PidfdFlags::empty())?;
        let mut polled = [self.handover.1.as_fd(), tool.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
        if polled[0].revents().is_empty() {
            return Err(Errno::SRCH);
        }
        let socket = self.handover.1.receive::<i32>()?.and_then(|(_, fd)| fd);
        process::join_network_of(socket.ok_or(Errno::MFILE)?.as_fd())
    }

    /// In init, once it is in the network.
    pub fn open_inside(
        &self,
        kernel_settings: Option<rustix::io::Result<OwnedFd>>,
    ) -> rustix::io::Result<()> {
        if let Some(settings) = kernel_settings {
            let setting = c"net/ipv4/ip_unprivileged_port_start";
            let flags = OFlags::WRONLY | OFlags::CLOEXEC;
            let file = rustix::fs::openat(settings?, setting, flags, Mode::empty())?;
            write_whole(file, b"0")?;
        }
        self.outlets
            .iter()
            .try_for_each(|&address| match relay::listen(address) {
                Ok(listener) => self.inits_end.send_with(0, &[listener.as_fd()]),
                Err(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL) if address.is_ipv6() => {
                    self.inits_end.send(0)
                }
                Err(errno) => Err(errno),
            })
    }

    /// In init, which keeps this descriptor, and calls [`Self::answer`] when it is readable.
    pub fn requests(&self) -> BorrowedFd<'_> {
        self.inits_end.as_fd()
    }

    /// In init. An error ends the sandbox.
    pub fn answer(&self) -> rustix::io::Result<()> {
        let (family, _) = self.inits_end.receive()?.ok_or(Errno::PIPE)?;
        relay::socket(AddressFamily::from_raw(family))
            .and_then(|socket| self.inits_end.send_with(0, &[socket.as_fd()]))
            .or_else(|errno| self.inits_end.send(errno.raw_os_error()))
    }

    /// In the supervisor, after the clone, with every signal blocked.
    pub fn start(&self) -> rustix::io::Result<Running> {
        let waiting = self.relay.lock().ok().and_then(|mut relay| relay.take());
        let (relay, relays_end) = waiting.ok_or(Errno::ALREADY)?;
        let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
        Ok(Running {
            inits_end: rustix::io::fcntl_dupfd_cloexec(&self.inits_end, 3)?,
            relay: relay.start(relays_end).map_err(errno)?,
        })
    }
}

impl Running {
    pub fn connections(&self) -> u64 {
        self.relay.connections()
    }

    pub fn notices(&self) -> Vec<String> {
        self.relay.notices()
    }

    /// Once the sandbox is gone. Gives the lines to tell the user.
    pub fn finish(self) -> Vec<String> {
        // The relay may be waiting for init's answer. This cannot fail on a socket pair.
        let _ = rustix::net::shutdown(&self.inits_end, Shutdown::Both);
        self.relay.finish()
    }
}

impl RelaysEnd {
    fn receive(&self) -> io::Result<Option<OwnedFd>> {
        match self.0.receive()?.ok_or(Errno::PIPE)? {
            (0, socket) => Ok(socket),
            (errno, _) => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

impl Inside for RelaysEnd {
    fn next_outlet(&self) -> io::Result<Option<OwnedFd>> {
        self.receive()
    }

    fn socket(&self, family: AddressFamily) -> io::Result<OwnedFd> {
        self.0.send(family.as_raw())?;
        // The kernel drops a descriptor that this process has no room for.
        Ok(self.receive()?.ok_or(Errno::MFILE)?)
    }
}
