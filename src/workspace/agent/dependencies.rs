//! Installing a worktree's dependencies, from caches that its siblings share.

use std::path::{Path, PathBuf};

use crate::config::worktrees::{Caches, Lines, Worktrees};
use crate::dirs::Dirs;
use crate::error::Result;

const BY_LOCKFILE: [(&str, &str); 6] = [
    ("uv.lock", "uv sync --frozen"),
    ("package-lock.json", "npm ci --prefer-offline --no-audit"),
    (
        "pnpm-lock.yaml",
        "pnpm install --frozen-lockfile --prefer-offline",
    ),
    ("yarn.lock", "yarn install --frozen-lockfile"),
    ("go.sum", "go mod download"),
    ("Cargo.lock", "cargo fetch --locked"),
];

/// Lines for `sh -c`. Those that nobody asked for give way if their program is missing.
pub fn commands(flags: Option<&[String]>, config: &Worktrees, worktree: &Path) -> Vec<String> {
    match (flags, &config.setup_hook) {
        (Some(lines), _) => lines.into(),
        (_, Some(Lines::Several(lines))) => lines.clone(),
        (_, Some(Lines::One(line))) => vec![line.clone()],
        (None, None) => {
            let found = BY_LOCKFILE
                .iter()
                .filter(|(lockfile, _)| worktree.join(lockfile).symlink_metadata().is_ok());
            let guarded = |&(lockfile, line): &(&str, &str)| {
                let program = line.split(' ').next().unwrap_or(line);
                format!(
                    "if command -v {program} >/dev/null; then {line}; else echo 'boks: there is no {program} to install {lockfile} with' >&2; fi"
                )
            };
            found.map(guarded).collect()
        }
    }
}

pub struct Cache {
    pub name: &'static str,
    /// The one that tells its package manager where it is.
    pub variable: &'static str,
    /// Where the user wants it.
    pub folder: Option<PathBuf>,
}

pub fn caches(config: &Caches, repository: &Path, dirs: &Dirs) -> Result<Vec<Cache>> {
    let all = [
        ("uv", "UV_CACHE_DIR", &config.uv),
        ("npm", "npm_config_cache", &config.npm),
        ("pnpm", "PNPM_HOME", &config.pnpm),
        ("go", "GOMODCACHE", &config.go),
        ("cargo", "CARGO_HOME", &config.cargo),
    ];
    let cache = |(name, variable, folder)| {
        let folder = super::text(folder)
            .map(|folder| dirs.expand(folder.as_ref()))
            .transpose()?;
        Ok(Cache {
            name,
            variable,
            folder: folder.map(|folder| repository.join(folder)),
        })
    };
    all.into_iter().map(cache).collect()
}
