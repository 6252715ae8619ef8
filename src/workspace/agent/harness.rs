//! The coding agents that boks knows, and their logins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::secrets;
use crate::config::user::Config;
use crate::config::worktrees;
use crate::error::{Context, Error, Result};

const BUILT_IN: [(&str, &[&str]); 2] = [
    ("claude", &[".claude/.credentials.json", ".claude.json"]),
    ("codex", &[".codex/auth.json"]),
];

pub struct Harness {
    pub command: Vec<OsString>,
    pub entry: worktrees::Harness,
    /// Below the home directory.
    login_files: Vec<PathBuf>,
}

impl Harness {
    pub fn named(name: &str, config: &Config) -> Result<Self> {
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
        let entry = config
            .harnesses
            .get(name)
            .cloned()
            .or_else(|| built_in.map(|_| Default::default()));
        let entry = entry.ok_or_else(|| {
            Error::new(format!("there is no harness called {name}")).hint(format!(
                "there are {}; [harnesses.NAME] in boks.toml adds one",
                names(config).collect::<Vec<_>>().join(", ")
            ))
        })?;
        let command = entry.command.as_ref().map_or_else(
            || vec![name.into()],
            |line| line.0.iter().map(|word| OsString::from(&word.0)).collect(),
        );
        let login_files = match &entry.login_files {
            Some(files) => files.iter().map(|file| file.relative()).collect(),
            None => built_in
                .iter()
                .flat_map(|(_, files)| files.iter().map(PathBuf::from))
                .collect(),
        };
        Ok(Self {
            command,
            entry,
            login_files,
        })
    }

    /// Gives the sandbox's `home` fresh copies of this harness's logins, and takes away all others.
    pub fn log_in(&self, config: &Config, hosts_home: Option<&Path>, home: &Path) -> Result<()> {
        for harness in names(config).map(|name| Self::named(name, config)) {
            for file in harness?.login_files {
                let source = hosts_home
                    .filter(|_| self.login_files.contains(&file))
                    .map(|home| home.join(&file));
                let copied = source
                    .filter(|source| source.exists())
                    .map(std::fs::read)
                    .transpose();
                let copied = copied
                    .and_then(|content| secrets::replace_below(home, &file, content.as_deref()));
                copied.context(|| format!("cannot copy the login file ~/{}", file.display()))?;
            }
        }
        Ok(())
    }
}

fn names(config: &Config) -> impl Iterator<Item = &str> {
    let built_in = BUILT_IN
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| !config.harnesses.contains_key(*name));
    built_in.chain(config.harnesses.keys().map(String::as_str))
}
