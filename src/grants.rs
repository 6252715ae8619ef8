//! What a run asks for, from every source, before policy turns it into a plan. Data only.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::origin::Sourced;

/// Every list is in order of precedence, lowest first.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub capabilities: Vec<Sourced<Capability>>,
    /// No sockets at all without a network grant.
    pub confined: bool,
    pub mounts: Vec<Sourced<ExtraMount>>,
    /// Names or globs of host variables. `Origin::Global` marks the global list.
    pub pass_env: Vec<Sourced<String>>,
    /// Variables set to a value, by an entry's `env` or by `--env`.
    pub env: Vec<Sourced<(OsString, OsString)>>,
    pub dotenv: Vec<Sourced<DotenvFile>>,
    pub dotfiles: Vec<Sourced<Dotfile>>,
    /// Folders that last between runs, relative to the sandbox's HOME.
    pub caches: Vec<Sourced<PathBuf>>,
    /// File names shown from the folders between the work directory and the project's root.
    pub ancestor_files: Vec<Sourced<String>>,
    pub ports: Vec<Sourced<Publish>>,
    /// `NAME[:PORT]`, `*.NAME[:PORT]`, `*` or `@PRESET`, as written.
    pub allow_hosts: Vec<Sourced<String>>,
    pub forwards: Vec<Sourced<Forward>>,
}

/// The user's changes to what is hidden. `!entry` removes a built-in entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Protection {
    pub env_vars: Vec<String>,
    pub dotfiles: Vec<String>,
    pub project_files: Vec<String>,
    pub scan_depth: Option<u8>,
    /// Whether package managers get the credentials of the user's mirrors.
    pub mirror_credentials: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Rw,
    Ro,
    Net,
    NoNet,
    Paths,
    Project,
    Git,
    SshAgent,
    Ptrace,
}

impl Capability {
    pub const ALL: [Self; 9] = [
        Self::Rw,
        Self::Ro,
        Self::Net,
        Self::NoNet,
        Self::Paths,
        Self::Project,
        Self::Git,
        Self::SshAgent,
        Self::Ptrace,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rw => "rw",
            Self::Ro => "ro",
            Self::Net => "net",
            Self::NoNet => "no-net",
            Self::Paths => "paths",
            Self::Project => "project",
            Self::Git => "git",
            Self::SshAgent => "ssh-agent",
            Self::Ptrace => "ptrace",
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Capability {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|known| known.name() == word);
        known.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::new(format!("unknown capability `{word}`; there are {names}"))
        })
    }
}

/// A `--mount`. The path is as typed, so it may be relative or a symlink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtraMount {
    pub path: PathBuf,
    pub writable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DotenvFile {
    /// As written in the entry.
    pub path: PathBuf,
    /// Where it starts, if not at the work directory: the folder of a `.boksrc`.
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dotfile {
    /// Relative to the home directory, with no `..`.
    pub path: PathBuf,
    pub kind: DotfileKind,
    pub readonly: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DotfileKind {
    Dir,
    File,
}

/// A TCP port of the sandbox, published on the host's loopback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publish {
    /// `None` lets the kernel pick (`auto:PORT`).
    pub host: Option<u16>,
    pub inner: u16,
}

impl FromStr for Publish {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parsed = || {
            let (host, inner) = text.split_once(':').unwrap_or((text, text));
            let host = if host == "auto" {
                None
            } else {
                Some(port(host)?)
            };
            Some(Self {
                host,
                inner: port(inner)?,
            })
        };
        parsed().ok_or_else(|| {
            Error::new(format!(
                "`{text}` is not PORT, HOSTPORT:PORT or auto:PORT, with ports from 1 to 65535"
            ))
        })
    }
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host {
            Some(host) => write!(f, "{host}:{}", self.inner),
            None => write!(f, "auto:{}", self.inner),
        }
    }
}

/// An outside TCP service, reachable on the sandbox's loopback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forward {
    pub inner: u16,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
}

impl FromStr for Forward {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parsed = || {
            let (inner, host, outer) = match text.split_once(':') {
                None => (text, "localhost", text),
                Some((inner, rest)) => rest.rsplit_once(':').map(|(h, p)| (inner, h, p))?,
            };
            let bare = host
                .strip_prefix('[')
                .and_then(|host| host.strip_suffix(']'));
            let host = bare.unwrap_or(host).to_owned();
            let (inner, port) = (port(inner)?, port(outer)?);
            (!host.is_empty()).then_some(Self { inner, host, port })
        };
        parsed().ok_or_else(|| {
            Error::new(format!(
                "`{text}` is not PORT or PORT:HOST:PORT, with ports from 1 to 65535"
            ))
        })
    }
}

fn port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|&port| port != 0)
}
