//! The files in `seccomp-profiles/`, whose README explains them. The build script uses this too.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(default)]
    pub allow: Vec<Rule>,
    #[serde(default)]
    pub answer: Vec<Rule>,
    #[serde(default)]
    pub fake: Vec<Rule>,
    #[serde(default)]
    #[allow(dead_code, reason = "only the build script reads it")]
    pub deny: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[expect(dead_code, reason = "it is required, and for readers")]
    why: String,
    pub calls: Vec<String>,
    #[serde(default)]
    pub args: Vec<Condition>,
    pub errno: Option<Errno>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub index: u8,
    pub mask: Option<u32>,
    #[serde(default, rename = "in")]
    pub among: Vec<u32>,
    #[serde(default)]
    pub not_in: Vec<u32>,
}

/// Linux's numbers, which are the same on x86-64 and arm64.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Errno {
    Eperm = 1,
    Eacces = 13,
    Enotty = 25,
    Enosys = 38,
    Eafnosupport = 97,
}
