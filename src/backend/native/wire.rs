//! The messages between the supervisor and the sandbox's first two processes.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::{Deserialize, Serialize};

/// A part of the set-up that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Namespaces,
    IdMap,
    Processes,
    /// Indexes `Launch::reopens`.
    Stream(usize),
    Landlock,
    Staging,
    /// Indexes `Launch::operations`.
    Mount(usize),
    SwitchRoot,
    Loopback,
    Relay,
    Capabilities,
    Filter,
    Workdir,
    Exec,
    /// The command exists, but the program that it needs to start does not.
    Interpreter,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub step: Step,
    errno: i32,
}

impl Failure {
    pub fn new(step: Step, errno: Errno) -> Self {
        Self {
            step,
            errno: errno.raw_os_error(),
        }
    }

    pub fn errno(self) -> Errno {
        Errno::from_raw_os_error(self.errno)
    }
}

/// Names the step that a system call belongs to.
pub trait During<T> {
    fn during(self, step: Step) -> std::result::Result<T, Failure>;
}

impl<T> During<T> for Result<T> {
    fn during(self, step: Step) -> std::result::Result<T, Failure> {
        self.map_err(|errno| Failure::new(step, errno))
    }
}

/// From the sandbox to the supervisor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Report {
    Failed(Failure),
    /// The mounts are in place.
    Built,
    /// A limit on namespaces is reached, and the tool's process is waiting for room.
    Crowded,
    /// Comes with the network namespace's `/proc/net/snmp`.
    NetworkCounters,
    Stopped(Stop),
    /// Answers `Order::KeepAlarm`.
    AlarmTaken {
        is_still_stopped: bool,
        /// Whether init has dealt with a SIGCONT to the job, of which boks may have a copy.
        was_continued: bool,
    },
    /// Comes with a descriptor that guests need. The last comes without.
    Key,
    /// Indexes `Plan::discarded`.
    Lost(usize),
    Exited {
        code: u8,
    },
    Killed {
        signal: i32,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub signal: i32,
    /// Whether boks or its job was sent a SIGTSTP, rather than the tool stopping by itself.
    pub was_asked: bool,
}

/// From the supervisor to init.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    PassOn(Signalled),
    /// Comes with the alarm that `job` describes.
    KeepAlarm,
}

/// Boks got this signal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Signalled {
    pub signal: i32,
    /// The terminal sent it, to the whole foreground process group.
    pub by_terminal: bool,
}

/// One end of a socket pair. It reads as closed once the other side is gone, however it went.
pub struct Channel(OwnedFd);

const LONGEST: usize = 32;

impl Channel {
    pub fn pair() -> Result<(Self, Self)> {
        let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
        let (one, other) = rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    pub fn send(&self, message: impl Serialize) -> Result<()> {
        self.send_with(message, &[])
    }

    /// At most one descriptor can go along.
    pub fn send_with(&self, message: impl Serialize, fds: &[BorrowedFd]) -> Result<()> {
        let mut bytes = [0; LONGEST];
        let bytes = postcard::to_slice(&message, &mut bytes).map_err(|_| Errno::MSGSIZE)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() && !extra.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(Errno::MSGSIZE);
        }
        rustix::net::sendmsg(
            self,
            &[IoSlice::new(bytes)],
            &mut extra,
            SendFlags::NOSIGNAL,
        )
        .map(drop)
    }

    /// `None` once the other side has closed.
    pub fn receive<T: for<'a> Deserialize<'a>>(&self) -> Result<Option<(T, Option<OwnedFd>)>> {
        let mut bytes = [0; LONGEST];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let length = loop {
            let parts = &mut [IoSliceMut::new(&mut bytes)];
            match rustix::net::recvmsg(self, parts, &mut extra, RecvFlags::CMSG_CLOEXEC) {
                // Said once, ahead of what is still queued, if the other side left mail unread.
                Err(Errno::CONNRESET) => {}
                received => break received?.bytes,
            }
        };
        if length == 0 {
            return Ok(None);
        }
        let fd = extra.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        let message = postcard::from_bytes(&bytes[..length]).map_err(|_| Errno::BADMSG)?;
        Ok(Some((message, fd)))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
