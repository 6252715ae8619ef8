//! Where a setting came from, so that `--explain` and errors can say.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In order of precedence: a later one beats an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Default,
    /// Taken over from the caller's machine or environment.
    Host,
    /// The image's config or labels.
    Image,
    Index,
    /// `[global]` in `boks.toml`.
    Global,
    /// The tool's entry in `boks.toml`.
    Config,
    /// `.boksrc`.
    Project,
    BoksArgs,
    CommandLine,
}

impl Origin {
    /// Whether the user asked for this very run, as opposed to a standing entry.
    pub fn is_typed(self) -> bool {
        self >= Self::BoksArgs
    }

    pub fn with<T>(self, value: T) -> Sourced<T> {
        Sourced {
            value,
            origin: self,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Default => "default",
            Self::Host => "host",
            Self::Image => "image",
            Self::Index => "index",
            Self::Global => "boks.toml [global]",
            Self::Config => "boks.toml",
            Self::Project => ".boksrc",
            Self::BoksArgs => "BOKS_ARGS",
            Self::CommandLine => "command line",
        })
    }
}

/// A value and its origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}
