//! The three lists of what is secret: variables, home's dotfiles, and files in a project.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::dirs::Dirs;
use crate::grants::Protection;
use crate::symlinks::{self, Route};

const VARIABLES: &[&str] = &[
    "*_ACCESS_KEY",
    "*_API_KEY",
    "*_APIKEY",
    "*_AUTH",
    "*_AUTHTOKEN",
    "*_CREDENTIALS",
    "*_PASSPHRASE",
    "*_PASSWD",
    "*_PASSWORD",
    "*_PRIVATE_KEY",
    "*_SECRET",
    "*_SECRET_KEY",
    "*_TOKEN",
    "API_KEY",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "DATABASE_URL",
    "DOCKER_AUTH_CONFIG",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "MYSQL_PWD",
    "NPM_TOKEN",
    "PASSWORD",
    "PGPASSWORD",
    "SECRET",
    "SECRET_KEY",
    "TF_TOKEN_*",
    "TOKEN",
];

const DOTFILES: &[&str] = &[
    "~/.aws",
    "~/.azure",
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.claude",
    "~/.claude.json",
    "~/.codex",
    "~/.config/containers/auth.json",
    "~/.config/gcloud",
    "~/.config/gh",
    "~/.config/git/credentials",
    "~/.config/op",
    "~/.config/rclone",
    "~/.config/sops",
    "~/.docker",
    "~/.gem/credentials",
    "~/.git-credentials",
    "~/.gnupg",
    "~/.kube",
    "~/.local/share/keyrings",
    "~/.mozilla",
    "~/.netrc",
    "~/.npmrc",
    "~/.password-store",
    "~/.pgpass",
    "~/.pypirc",
    "~/.ssh",
    "~/.terraform.d",
    "~/.vault-token",
];

pub const PROJECT_FILES: &[&str] = &[".env", ".env.*"];
/// These are committed on purpose, to say which variables there are.
const SAMPLE_ENDINGS: [&str; 7] = [
    ".defaults",
    ".dist",
    ".example",
    ".sample",
    ".schema",
    ".template",
    ".tpl",
];

const SCAN_DEPTH: u8 = 4;

pub struct Secrets {
    /// Where each protected dotfile is, whether or not it exists.
    pub dotfiles: Vec<Route>,
    pub project_files: ProjectFiles,
    pub scan_depth: u8,
    home: Option<PathBuf>,
    boks_own: [PathBuf; 3],
}

impl Secrets {
    /// `home` is free of symlinks.
    pub fn new(protection: &Protection, dirs: &Dirs, home: Option<&Path>) -> Self {
        let locate = |entry: &str| match entry.strip_prefix("~/").unwrap_or(entry) {
            absolute if absolute.starts_with('/') => symlinks::follow(absolute.as_ref()).ok(),
            relative => symlinks::follow_from(home?, relative.as_ref()).ok(),
        };
        let removed = protection
            .project_files
            .iter()
            .filter_map(|entry| entry.strip_prefix('!'));
        Self {
            dotfiles: in_force(DOTFILES, &protection.dotfiles)
                .filter_map(locate)
                .collect(),
            project_files: ProjectFiles {
                patterns: in_force(PROJECT_FILES, &protection.project_files)
                    .map(String::from)
                    .collect(),
                exceptions: removed
                    .filter(|entry| !PROJECT_FILES.contains(entry))
                    .map(String::from)
                    .collect(),
            },
            scan_depth: protection.scan_depth.unwrap_or(SCAN_DEPTH),
            home: home.map(Path::to_owned),
            boks_own: [dirs.config.clone(), dirs.store.clone(), dirs.data.clone()],
        }
    }

    /// Whether `path` is a protected dotfile, or in one.
    pub fn covers(&self, path: &Path) -> bool {
        self.dotfiles
            .iter()
            .any(|dotfile| path.starts_with(&dotfile.end))
    }

    pub fn is_project_file(&self, path: &Path) -> bool {
        path.file_name()
            .is_some_and(|name| self.project_files.include(name))
    }

    /// Whether creating `path` could plant a setting that the host would then obey.
    pub fn is_off_limits(&self, path: &Path) -> bool {
        let in_home = self
            .home
            .as_ref()
            .and_then(|home| path.strip_prefix(home).ok());
        in_home.is_some_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."))
            || self.covers(path)
            || path.components().any(|part| part.as_os_str() == ".git")
            || self
                .boks_own
                .iter()
                .any(|own| own.starts_with(path) || path.starts_with(own))
    }
}

#[derive(Clone, serde::Serialize)]
pub struct ProjectFiles {
    patterns: Vec<String>,
    exceptions: Vec<String>,
}

impl ProjectFiles {
    pub fn include(&self, name: &OsStr) -> bool {
        let applies = |pattern: &String| {
            matches(pattern, name) && !(PROJECT_FILES.contains(&&**pattern) && is_sample(name))
        };
        self.patterns.iter().any(applies)
            && !self.exceptions.iter().any(|pattern| matches(pattern, name))
    }
}

pub fn is_sample(name: &OsStr) -> bool {
    SAMPLE_ENDINGS
        .iter()
        .any(|ending| name.as_encoded_bytes().ends_with(ending.as_bytes()))
}

pub fn is_secret_variable(protection: &Protection, name: &OsStr) -> bool {
    let is_excepted = |entry: &String| entry.strip_prefix('!').is_some_and(|entry| name == entry);
    let upper = name.to_ascii_uppercase();
    in_force(VARIABLES, &protection.env_vars)
        .any(|pattern| matches(pattern, name) || matches(pattern, &upper))
        && !protection.env_vars.iter().any(is_excepted)
}

/// The built-in entries and the user's, less those that a `!entry` removes.
fn in_force<'a>(built_in: &'a [&'a str], changes: &'a [String]) -> impl Iterator<Item = &'a str> {
    let bare = |entry: &'a str| entry.trim_start_matches("~/").trim_end_matches('/');
    let is_removed = move |entry: &'a str| {
        changes
            .iter()
            .any(|change| change.strip_prefix('!').map(bare) == Some(bare(entry)))
    };
    let added = changes
        .iter()
        .map(String::as_str)
        .filter(|entry| !entry.starts_with('!'));
    built_in
        .iter()
        .copied()
        .chain(added)
        .filter(move |entry| !is_removed(entry))
}

/// `*` and `?` are wildcards. Most names differ from a pattern before its first one.
pub fn matches(pattern: &str, name: &OsStr) -> bool {
    let is_wild = |byte: &u8| matches!(byte, b'*' | b'?');
    let pairs = pattern.bytes().zip(name.as_encoded_bytes());
    let same = pairs.take_while(|(own, other)| own == *other && !is_wild(own));
    match pattern.as_bytes().get(same.count()) {
        None => name == pattern,
        Some(next) => is_wild(next) && WildMatch::new(pattern).matches(&name.to_string_lossy()),
    }
}
