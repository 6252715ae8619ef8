//! Running the host's git on a repository.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::config::worktrees::Isolation;
use crate::error::{Context, Error, Result};
use crate::host_programs;

/// The settings through which plumbing and a local fetch could run a program.
const DISARMED: [(&str, &str); 9] = [
    ("core.alternateRefsCommand", "true"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("fetch.bundleURI", ""),
    ("fetch.recurseSubmodules", "false"),
    ("fetch.writeCommitGraph", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("transfer.fsckObjects", "true"),
];
/// boks may be called from a hook, where these name the caller's repository.
const PLACES: [&str; 7] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

pub struct Git {
    pub folder: PathBuf,
    /// Set where the repository's own config is not trusted.
    overrides: Option<Vec<(String, &'static str)>>,
}

impl Git {
    /// For a sandboxed worktree, git runs nothing that the repository's hooks or config name.
    pub fn at(git_dir: &Path, isolation: Isolation) -> Result<Self> {
        let mut git = Self::trusting(git_dir);
        if isolation == Isolation::Sandbox {
            let keys = git.run(["config", "--list", "--name-only"])?;
            let hooks = keys
                .lines()
                .filter(|key| key.starts_with("hook."))
                .filter_map(|key| key.strip_suffix(".command"));
            let hooks = hooks.map(|hook| (format!("{hook}.enabled"), "false"));
            git.overrides = Some(
                DISARMED
                    .map(|(key, value)| (key.into(), value))
                    .into_iter()
                    .chain(hooks)
                    .collect(),
            );
        }
        Ok(git)
    }

    /// For the user's own work tree, or a repository that boks has just made.
    pub fn trusting(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            overrides: None,
        }
    }

    pub fn is_wary(&self) -> bool {
        self.overrides.is_some()
    }

    fn command(&self) -> Result<Command> {
        let mut git =
            host_programs::command("git").ok_or_else(|| Error::new("git is not installed"))?;
        git.current_dir(&self.folder).stdin(Stdio::null());
        for name in PLACES {
            git.env_remove(name);
        }
        if self.folder.join("objects").is_dir() && !self.folder.join(".git").exists() {
            git.env("GIT_DIR", &self.folder);
        }
        if let Some(overrides) = &self.overrides {
            git.env("GIT_ALLOW_PROTOCOL", "file")
                .env("GIT_NO_LAZY_FETCH", "1");
            git.env("GIT_CONFIG_COUNT", overrides.len().to_string());
            for (index, (key, value)) in overrides.iter().enumerate() {
                git.env(format!("GIT_CONFIG_KEY_{index}"), key)
                    .env(format!("GIT_CONFIG_VALUE_{index}"), value);
            }
        }
        Ok(git)
    }

    fn output(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Output> {
        let output = self.command()?.args(args).output();
        output.context(|| "cannot run git")
    }

    /// For a command that answers with its status. It is an error only if git cannot be run.
    pub fn agrees(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<bool> {
        Ok(self.output(args)?.status.success())
    }

    /// What it prints, without the last line's end.
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        let output = self.output(args)?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(Error::new(format!("git says: {}", text(&output.stderr)))),
        }
    }

    /// The commit that a reference or an id leads to, if any.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.run([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .ok()
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.run(["config", "--get", key]).ok()
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.run(["merge-base", "--is-ancestor", older, newer])
            .is_ok()
    }

    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        let listing = self.run(["worktree", "list", "--porcelain"])?;
        Ok(listing
            .lines()
            .any(|line| line.strip_prefix("branch ") == Some(branch)))
    }

    /// From a repository or a bundle on this machine.
    pub fn fetch_from(&self, source: &Path, refspec: &str) -> Result<()> {
        let flags = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--upload-pack=git-upload-pack",
        ];
        self.run(
            flags
                .map(OsStr::new)
                .into_iter()
                .chain([source.as_os_str(), refspec.as_ref()]),
        )
        .map(drop)
    }

    /// Makes an empty repository in `folder` that can read all of this one's objects.
    pub fn lend_objects(&self, folder: &Path, is_bare: bool) -> Result<Self> {
        let format = format!(
            "--object-format={}",
            self.run(["rev-parse", "--show-object-format"])?
        );
        let flags = ["init", "--quiet", "--template=", &format]
            .into_iter()
            .chain(is_bare.then_some("--bare"));
        Self::trusting(folder).run(flags)?;
        let borrower = Self::trusting(&if is_bare {
            folder.into()
        } else {
            folder.join(".git")
        });
        let objects = self.folder.join("objects").canonicalize()?;
        std::fs::write(
            borrower.folder.join("objects/info/alternates"),
            objects.as_os_str().as_encoded_bytes(),
        )?;
        if let Some(shallow) = crate::small_file::read(&self.folder.join("shallow")) {
            std::fs::write(borrower.folder.join("shallow"), shallow)?;
        }
        Ok(borrower)
    }
}
