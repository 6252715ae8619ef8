//! The supervisor's socket. Whoever connects is told the status and given the door, and counts
//! as a visitor until the connection closes. Writing a byte asks the workspace to stop.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use super::Place;
use crate::backend::lasting::Door;
use crate::config::user::Backend;
use crate::error::{Context, Error, Result};
use crate::policy::workspace::Setting;

const SOCKET: &str = "socket";
const MOST_KEYS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub phase: Phase,
    /// Why it is not ready.
    pub failure: Option<String>,
    pub pid: u32,
    pub backend: Backend,
    pub fingerprint: String,
    pub ports: Vec<Port>,
    pub services: Vec<Service>,
    /// Connections, the one that asks included.
    pub visitors: usize,
    /// From the relay, such as the hosts that it refused.
    pub notices: Vec<String>,
}

impl Status {
    pub fn is_degraded(&self) -> bool {
        let mut services = self.services.iter();
        services.any(|service| service.state == ServiceState::GivenUp)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Starting,
    Running,
    /// Its set-up or its check failed. It stays up, to be looked into.
    NotReady,
    Stopping,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Port {
    pub inner: u16,
    pub host: SocketAddr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Service {
    pub command: String,
    pub state: ServiceState,
    pub restarts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceState {
    Waiting,
    Running,
    Finished,
    GivenUp,
}

/// A connection to a running supervisor.
pub struct Call {
    pub status: Status,
    pub setting: Setting,
    pub door: Door,
    _stream: UnixStream,
}

/// A socket's path has room for about a hundred bytes, so it goes by way of the open folder.
fn with_address<T>(place: &Place, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(&place.folder)?;
    act(match cfg!(target_os = "linux") {
        true => format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into(),
        false => place.folder.join(SOCKET),
    })
}

pub fn listen(place: &Place) -> io::Result<UnixListener> {
    // A supervisor that was killed leaves its socket.
    let _ = fs::remove_file(place.folder.join(SOCKET));
    with_address(place, UnixListener::bind)
}

/// The supervisor's side of one connection, to its end. True if the caller asked for a stop.
pub fn answer(
    mut stream: UnixStream,
    status: &Status,
    setting: &Setting,
    door: &Door,
) -> io::Result<bool> {
    let keys: Vec<_> = door.keys.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_KEYS))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    if !keys.is_empty() {
        extra.push(SendAncillaryMessage::ScmRights(&keys));
    }
    rustix::net::sendmsg(
        &stream,
        &[IoSlice::new(b" ")],
        &mut extra,
        SendFlags::empty(),
    )?;
    // One that only wants a stop need not listen.
    let _ = stream.write_all(
        &[
            serde_json::to_vec(&(status, setting, &door.container))?,
            b"\n".into(),
        ]
        .concat(),
    );
    Ok(stream.read(&mut [0])? == 1)
}

/// `None` if no supervisor is running.
fn connect(place: &Place) -> Result<Option<UnixStream>> {
    match with_address(place, UnixStream::connect) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
            ) =>
        {
            Ok(None)
        }
        stream => stream
            .map(Some)
            .context(|| "cannot reach the workspace's supervisor"),
    }
}

/// Returns once the supervisor has ended. This needs no understanding between versions of boks.
pub fn stop(place: &Place) -> Result<()> {
    let stream = connect(place)?;
    if let Some(mut stream) = stream.as_ref() {
        // If this fails, it is ending anyway.
        let _ = stream.write_all(b".");
    }
    place.await_supervisors_end().map(drop)
}

impl Call {
    /// `None` if no supervisor is running.
    pub fn to(place: &Place) -> Result<Option<Self>> {
        let Some(stream) = connect(place)? else {
            return Ok(None);
        };
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_KEYS))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let first = &mut [0];
        let mut line = String::new();
        let greeted = rustix::net::recvmsg(
            &stream,
            &mut [IoSliceMut::new(first)],
            &mut extra,
            RecvFlags::empty(),
        )
        .is_ok()
            && BufReader::new(&stream).read_line(&mut line).is_ok()
            && line.ends_with('\n');
        if !greeted {
            // It ended in this moment.
            return Ok(None);
        }
        let mut keys = Vec::new();
        for message in extra.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                keys.extend(fds);
            }
        }
        keys.iter()
            .try_for_each(|key| rustix::io::fcntl_setfd(key, rustix::io::FdFlags::CLOEXEC))?;
        let (status, setting, container) = serde_json::from_str(&line).map_err(|_| {
            Error::new("the workspace was started by another version of boks")
                .hint("run boks -w restart")
        })?;
        Ok(Some(Self {
            status,
            setting,
            door: Door { keys, container },
            _stream: stream,
        }))
    }
}
