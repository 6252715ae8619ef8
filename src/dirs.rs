//! Where boks keeps its files.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};

/// Tells a sealed copy of boks, which has no path, the file that it was made from.
pub const SEALED_FROM: &str = "BOKS_SEALED_FROM";

/// In the data folder. Unlike the rest of it, these are projects, and tools may write them.
pub const WORKTREES: &str = "worktrees";

/// The file that this process was started from.
pub fn own_binary() -> Result<PathBuf> {
    let path = env::current_exe().context(|| "cannot tell where boks is installed")?;
    let is_copy = path.to_string_lossy().starts_with("/memfd:");
    Ok(env::var_os(SEALED_FROM)
        .filter(|_| is_copy)
        .map_or(path, PathBuf::from))
}

/// Absolute paths, none of which has to exist yet.
#[derive(Clone, Debug)]
pub struct Dirs {
    /// Absent where neither `HOME` nor the account names one.
    pub home: Option<PathBuf>,
    /// `boks.toml`.
    pub config: PathBuf,
    /// Whether `BOKS_CONFIG` named the config file, which then has to exist.
    pub config_is_named: bool,
    /// Images and caches: safe to delete.
    pub store: PathBuf,
    /// What must last: shims, approvals, package locks, volumes.
    pub data: PathBuf,
}

impl Dirs {
    pub fn from_env() -> Result<Self> {
        if env::var_os("HOME").is_none_or(|home| home.is_empty()) {
            crate::sys::entry::use_built_in_resolver();
        }
        let home = env::home_dir().filter(|home| home.is_absolute() && home.is_dir());
        let named = |name: &str| -> Result<Option<PathBuf>> {
            let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else {
                return Ok(None);
            };
            let path = expand_tilde(value.as_ref(), home.as_deref())?;
            std::path::absolute(path)
                .map(Some)
                .context(|| format!("cannot use {name}"))
        };
        // The XDG specification says to ignore relative paths.
        let base = |name: &str, default: &str| -> Result<PathBuf> {
            match (env::var_os(name).map(PathBuf::from), &home) {
                (Some(path), _) if path.is_absolute() => Ok(path.join("boks")),
                (_, Some(home)) => Ok(home.join(default).join("boks")),
                (_, None) => Ok(homeless_base()?.join(default).join("boks")),
            }
        };
        let named_config = named("BOKS_CONFIG")?;
        Ok(Self {
            config_is_named: named_config.is_some(),
            config: match named_config {
                Some(file) => file,
                None => base("XDG_CONFIG_HOME", ".config")?.join("boks.toml"),
            },
            store: match named("BOKS_CACHE_DIR")? {
                Some(store) => store,
                None => base("XDG_CACHE_HOME", ".cache")?,
            },
            data: base("XDG_DATA_HOME", ".local/share")?,
            home,
        })
    }

    /// Replaces a leading `~` with the home directory.
    pub fn expand(&self, path: &Path) -> Result<PathBuf> {
        expand_tilde(path, self.home.as_deref())
    }
}

fn expand_tilde(path: &Path, home: Option<&Path>) -> Result<PathBuf> {
    match (path.strip_prefix("~"), home) {
        (Err(_), _) => Ok(path.to_owned()),
        (Ok(rest), Some(home)) => Ok(home.components().chain(rest.components()).collect()),
        (Ok(_), None) => Err(Error::new(format!(
            "cannot expand {}: there is no home directory",
            path.display()
        ))
        .hint("set HOME to a folder that exists")),
    }
}

/// A private stand-in for the home directory, for CI accounts that have none.
fn homeless_base() -> Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let uid = rustix::process::geteuid().as_raw();
    let base = env::temp_dir().join(format!("boks-{uid}"));
    let made = std::fs::DirBuilder::new().mode(0o700).create(&base);
    match base.symlink_metadata() {
        // Anyone can make this name first, and config found there would grant access.
        Ok(meta) if meta.is_dir() && meta.uid() == uid && meta.mode() & 0o077 == 0 => Ok(base),
        _ => Err(Error::new(format!(
            "there is no home directory, and {} cannot stand in for one: {}",
            base.display(),
            match made {
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists =>
                    error.to_string(),
                _ => "it is not a private folder of yours".into(),
            }
        ))
        .hint("set HOME to a folder that you can write")),
    }
}
