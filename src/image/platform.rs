//! Which of an index's images suits this machine.

use std::fmt::{self, Display};

use serde::Deserialize;

/// In Go's names, as images use them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
    pub variant: Option<String>,
}

impl Platform {
    /// Linux, also on a Mac, with the highest variant that the processor runs.
    pub fn host() -> Self {
        Self {
            os: "linux".into(),
            architecture: go_name(std::env::consts::ARCH).into(),
            variant: host_variant().map(Into::into),
        }
    }

    /// `None` if `self` cannot run `image`; otherwise higher is better.
    pub fn rank(&self, image: &Self) -> Option<(u32, u32)> {
        let level = image.level()?;
        (self.is_same_family(image) && Some(level) <= self.level()).then_some(level)
    }

    pub fn is_same_family(&self, image: &Self) -> bool {
        image.os == self.os && go_name(&image.architecture) == self.architecture
    }

    /// `v8.2` is (8, 2). No variant means the architecture's baseline.
    fn level(&self) -> Option<(u32, u32)> {
        let variant = match (self.variant.as_deref(), go_name(&self.architecture)) {
            (None | Some(""), "arm64") => "v8",
            (None | Some(""), _) => "v1",
            (Some(variant), _) => variant,
        };
        let number = variant.trim_start_matches('v');
        let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
        Some((major.parse().ok()?, minor.parse().ok()?))
    }
}

fn go_name(architecture: &str) -> &str {
    match architecture {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// The levels of the x86-64 psABI.
#[cfg(target_arch = "x86_64")]
fn host_variant() -> Option<&'static str> {
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let levels = [
        (
            "v2",
            has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2"),
        ),
        (
            "v3",
            has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe"),
        ),
        (
            "v4",
            has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
        ),
    ];
    let reached = levels.into_iter().take_while(|(_, has)| *has);
    reached.last().map(|(level, _)| level)
}

#[cfg(not(target_arch = "x86_64"))]
fn host_variant() -> Option<&'static str> {
    None
}

impl Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        let variant = self.variant.as_ref();
        variant.map_or(Ok(()), |variant| write!(f, "/{variant}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(host: &str, offered: &[&'static str]) -> Option<&'static str> {
        let platform = |text: &str| {
            let mut parts = text.split('/').map(String::from);
            Platform {
                os: parts.next().unwrap(),
                architecture: parts.next().unwrap(),
                variant: parts.next(),
            }
        };
        let rank = |name: &'static str| Some((platform(host).rank(&platform(name))?, name));
        let ranked = offered.iter().copied().filter_map(rank);
        ranked.max().map(|(_, name)| name)
    }

    #[test]
    fn the_highest_variant_that_the_processor_runs_wins() {
        let amd = ["linux/amd64/v4", "linux/amd64", "linux/amd64/v2"];
        assert_eq!(best("linux/amd64/v3", &amd), Some("linux/amd64/v2"));
        assert_eq!(best("linux/amd64", &amd), Some("linux/amd64"));
        let arm = ["linux/arm/v7", "linux/arm64/v9", "linux/arm64/v8"];
        assert_eq!(best("linux/arm64", &arm), Some("linux/arm64/v8"));
        assert_eq!(best("linux/arm64", &["linux/arm64"]), Some("linux/arm64"));
        let foreign = ["windows/amd64", "unknown/unknown", "linux/amd64/odd"];
        assert_eq!(best("linux/amd64/v4", &foreign), None);
    }
}
