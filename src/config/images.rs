//! The user's settings for fetching images.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// By registry name, as written in `boks.toml`.
    pub registries: BTreeMap<String, Registry>,
    /// How long a tag is trusted before it is checked again; `None` is for ever.
    pub freshness: Option<Duration>,
    /// Unpacked bytes.
    pub max_image_size: u64,
    /// No registry traffic at all.
    pub offline: bool,
    /// What pulls, if boks does not. The backend decides that.
    #[serde(skip)]
    pub engine: Option<EngineKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    Podman,
    Docker,
}

impl EngineKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Registry {
    /// Tried in order, before the registry itself.
    pub mirrors: Vec<String>,
    /// Whether plain HTTP or an unverified certificate is acceptable.
    pub insecure: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            registries: BTreeMap::new(),
            freshness: Some(Duration::from_secs(7 * 24 * 60 * 60)),
            max_image_size: 100 << 30,
            offline: false,
            engine: None,
        }
    }
}
