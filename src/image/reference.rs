//! Names of images. Parsing runs on every start, so it uses no regular expression.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use super::{Digest, excerpt};
use crate::error::{Context, Error, Result};

pub(super) const DOCKER_HUB: &str = "docker.io";
const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    Registry(Remote),
    Local(Local),
}

/// An image in a registry, with Docker's short forms spelled out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    pub registry: String,
    pub repository: String,
    pub version: Version,
}

/// An image in files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    pub format: Format,
    pub path: PathBuf,
    /// Not needed where there is only one image.
    pub version: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    OciLayout,
    OciArchive,
    DockerArchive,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    Tag(String),
    Digest(Digest),
}

impl Format {
    const ALL: [Self; 3] = [Self::OciLayout, Self::OciArchive, Self::DockerArchive];

    fn prefix(self) -> &'static str {
        match self {
            Self::OciLayout => "oci:",
            Self::OciArchive => "oci-archive:",
            Self::DockerArchive => "docker-archive:",
        }
    }
}

impl Reference {
    /// The same image at another tag or `sha256:...`.
    pub fn with_version(&self, version: &str) -> Result<Self> {
        let version = if version.contains(':') {
            version.parse().map(Version::Digest)
        } else {
            tag(version)
        };
        let version = version.context(|| format!("cannot choose a version of {self}"))?;
        let mut reference = self.clone();
        match &mut reference {
            Self::Registry(remote) => remote.version = version,
            Self::Local(local) => local.version = Some(version),
        }
        Ok(reference)
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let local = Format::ALL
            .into_iter()
            .find_map(|format| Some((format, text.strip_prefix(format.prefix())?)));
        match local {
            Some((format, rest)) => parse_local(format, rest).map(Self::Local),
            None => parse_remote(text).map(Self::Registry),
        }
        .context(|| format!("cannot use {:?} as an image reference", excerpt(text)))
        .map_err(|error| {
            error.hint(
                "write [REGISTRY/]NAME[:TAG][@sha256:...], oci:DIR[:TAG], oci-archive:FILE \
                 or docker-archive:FILE",
            )
        })
    }
}

/// As in skopeo, the path ends at the first colon, and the tag may be a whole image name.
fn parse_local(format: Format, text: &str) -> Result<Local> {
    let (path, version) = match text.split_once(':') {
        None => (text, None),
        Some((_, "")) => return Err(Error::new("the tag is empty")),
        Some((path, digest)) if digest.starts_with("sha256:") => {
            (path, Some(Version::Digest(digest.parse()?)))
        }
        Some((path, tag)) => (path, Some(Version::Tag(tag.into()))),
    };
    if path.is_empty() {
        return Err(Error::new("the path is empty"));
    }
    Ok(Local {
        format,
        path: path.into(),
        version,
    })
}

fn parse_remote(text: &str) -> Result<Remote> {
    if text.contains("://") {
        return Err(Error::new("a reference is not a URL"));
    }
    let (text, digest) = match text.split_once('@') {
        Some((name, digest)) => (name, Some(Version::Digest(digest.parse()?))),
        None => (text, None),
    };
    let (name, tag) = match text.rsplit_once(':') {
        Some((name, last)) if !last.contains('/') => (name, tag(last)?),
        _ => (text, Version::Tag("latest".into())),
    };
    let (registry, repository) = match name.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => (DOCKER_HUB, name),
    };
    if !is_host_and_port(registry) {
        return Err(Error::new(
            "the registry is not a host with an optional port",
        ));
    }
    if !repository.split('/').all(is_path_component) {
        return Err(Error::new(
            "a name is made of lower-case letters and digits, joined by '/', '.', '_' or '-'",
        ));
    }
    let registry = canonical_registry(registry);
    let repository = if registry == DOCKER_HUB && !repository.contains('/') {
        format!("library/{repository}")
    } else {
        repository.into()
    };
    if repository.len() > MAX_NAME {
        return Err(Error::new(format!("the name is over {MAX_NAME} bytes")));
    }
    Ok(Remote {
        registry,
        repository,
        version: digest.unwrap_or(tag),
    })
}

/// The one spelling of a registry's name.
pub(super) fn canonical_registry(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    match &*name {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.into(),
        _ => name,
    }
}

fn tag(text: &str) -> Result<Version> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if (1..=MAX_TAG).contains(&text.len())
        && text.bytes().all(allowed)
        && !text.starts_with(['.', '-'])
    {
        return Ok(Version::Tag(text.into()));
    }
    Err(Error::new(format!(
        "the tag {:?} is not 1 to {MAX_TAG} letters, digits, '_', and (after the first) '.' or '-'",
        excerpt(text)
    )))
}

pub(super) fn is_host_and_port(text: &str) -> bool {
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    let is_label = |label: &str| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        !label.is_empty() && label.bytes().all(allowed) && label.trim_matches('-') == label
    };
    let host = match text.rsplit_once(':') {
        Some((host, port)) if is_port(port) => host,
        _ => text,
    };
    match host.strip_prefix('[').and_then(|v6| v6.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.len() <= MAX_NAME && host.split('.').all(is_label),
    }
}

pub(super) fn is_path_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|b| b == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

impl Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(remote) => {
                let mark = match remote.version {
                    Version::Tag(_) => ':',
                    Version::Digest(_) => '@',
                };
                let (registry, repository) = (&remote.registry, &remote.repository);
                write!(f, "{registry}/{repository}{mark}{}", remote.version)
            }
            Self::Local(local) => {
                write!(f, "{}{}", local.format.prefix(), local.path.display())?;
                let version = local.version.as_ref();
                version.map_or(Ok(()), |version| write!(f, ":{version}"))
            }
        }
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => f.write_str(tag),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}
