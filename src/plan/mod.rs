//! The Plan: all that a sandbox is, as plain data.
//!
//! Policy is decided while making one. A backend only carries it out, and `--explain` only
//! prints it.

mod links;
mod mounts;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;

pub use links::*;
pub use mounts::{Access, Content, Kind, Mask, Mount, Mounts};

use crate::grants::{Capability, Publish};
use crate::origin::Sourced;

/// The tool's home directory.
pub const HOME: &str = "/boks/home";
/// Always leads to the work directory.
pub const WORKDIR: &str = "/boks/workdir";
pub const HOSTNAME: &str = "boks";

#[derive(Clone, Debug)]
pub struct Plan {
    pub root: Root,
    pub mounts: Mounts,
    /// Inside the sandbox.
    pub cwd: PathBuf,
    /// Never empty. A first word without a slash is looked up on the sandbox's PATH.
    pub command: Vec<Sourced<OsString>>,
    pub env: BTreeMap<OsString, Sourced<OsString>>,
    pub user: User,
    pub network: Network,
    pub filter: Filter,
    /// Those in effect.
    pub capabilities: Vec<Sourced<Capability>>,
    /// The caller's descriptors that the tool gets beyond the standard three.
    pub descriptors: Vec<RawFd>,
    /// Paths in private folders that the arguments name. What is written there is lost.
    pub discarded: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Root {
    /// An unpacked image, read-only.
    Image(PathBuf),
    /// An unpacked image whose changes go to `changes/upper`. The kernel uses `changes/work`.
    Overlay { image: PathBuf, changes: PathBuf },
    /// A folder of its own, which the sandbox changes in place.
    Writable(PathBuf),
    /// Nothing but the mounts.
    Empty,
}

impl Root {
    /// The unpacked files, where boks has them.
    pub fn tree(&self) -> Option<&std::path::Path> {
        match self {
            Self::Image(path) | Self::Overlay { image: path, .. } | Self::Writable(path) => {
                Some(path)
            }
            Self::Empty => None,
        }
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    /// A loopback interface of its own, and these ways in and out.
    Private(Links),
    Host,
    /// An engine's own network, with outbound access, and these ports on the host's loopback.
    Routed(Vec<Sourced<Publish>>),
}

/// The seccomp profiles that apply on top of the base one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Filter {
    pub sockets: bool,
    pub ptrace: bool,
    pub build: bool,
}

impl Filter {
    /// As named in `seccomp-profiles/`.
    pub fn profiles(self) -> impl Iterator<Item = &'static str> {
        [
            (true, "base"),
            (self.sockets, "sockets"),
            (self.ptrace, "ptrace"),
            (self.build, "build"),
        ]
        .into_iter()
        .filter_map(|(applies, name)| applies.then_some(name))
    }
}

/// What a backend can keep a tool from beyond the mounts. Policy masks what it cannot.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guards {
    /// Writing to a FIFO in a read-only folder.
    pub fifos: bool,
    /// Connecting to a host socket that has a path.
    pub named_sockets: bool,
    /// Connecting to a host socket that has none, on the host's network.
    pub abstract_sockets: bool,
    pub routing: Routing,
}

/// When `net` means [`Network::Routed`] rather than the host's own network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Routing {
    #[default]
    Never,
    ForPorts,
    Always,
}
