//! Where a tool's files come from.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::image::Reference;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The host's own system directories.
    Host,
    Image(Reference),
}

impl Source {
    /// Expands the `~` of an image in files, and lets a relative path start at `folder`.
    pub fn anchored(mut self, folder: &Path, dirs: &Dirs) -> Result<Self> {
        if let Self::Image(Reference::Local(local)) = &mut self {
            local.path = folder.join(dirs.expand(&local.path)?);
        }
        Ok(self)
    }

    /// Another tag or digest of the same image.
    pub fn with_version(&self, version: &str) -> Result<Self> {
        match self {
            _ if version == "host" => Ok(Self::Host),
            Self::Host => Err(Error::new(
                "the host has only the version that is installed",
            )),
            Self::Image(image) => Ok(Self::Image(image.with_version(version)?)),
        }
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "host" => Ok(Self::Host),
            _ => Ok(Self::Image(text.parse()?)),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::Image(image) => image.fmt(f),
        }
    }
}
