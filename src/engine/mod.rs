//! Talking to podman or docker, through their command lines.

mod images;

use std::ffi::OsStr;
use std::process::{Command, Stdio};

pub use images::{forget_stale, image_name};

pub use crate::config::images::EngineKind as Kind;
use crate::error::{Context, Error, Result};
use crate::{host_programs, ui};

#[derive(Clone, Debug)]
pub struct Client {
    pub kind: Kind,
    program: std::path::PathBuf,
    /// PATH without shims.
    path: std::ffi::OsString,
}

impl Client {
    pub fn find(kind: Kind) -> Result<Self> {
        let name = kind.name();
        let found = host_programs::command(name).and_then(|command| {
            Some(Self {
                kind,
                program: command.get_program().into(),
                path: command.get_envs().next()?.1?.into(),
            })
        });
        found.ok_or_else(|| {
            Error::new(format!("cannot use {name}: it is not on PATH")).hint(match kind {
                Kind::Podman if cfg!(target_os = "macos") => {
                    "brew install podman && podman machine init && podman machine start"
                }
                Kind::Podman => "install podman 4.3 or later, with catatonit",
                Kind::Docker => "install Docker 20.10 or later",
            })
        })
    }

    /// The engine reads nothing, and does not depend on the work directory.
    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(&self.program);
        command.env("PATH", &self.path).current_dir("/");
        command.stdin(Stdio::null());
        command.arg("--log-level=error").args(args);
        command
    }

    /// What the engine prints for `args`, trimmed.
    pub fn ask(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        self.finish(&mut self.command(args))
    }

    /// The same for a command that was set up further.
    pub fn finish(&self, command: &mut Command) -> Result<String> {
        ui::detail(shown(command));
        let name = self.kind.name();
        let output = command
            .output()
            .context(|| format!("cannot start {name}"))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
            false => Err(self.complaint(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }

    fn complaint(&self, text: &str) -> Error {
        const UNREACHABLE: [&str; 4] = [
            "connect to podman",
            "connect to the docker daemon",
            "connect to the docker api",
            "podman machine init",
        ];

        let name = self.kind.name();
        let lower = text.to_lowercase();
        let last = text.lines().last().unwrap_or("it failed without a word");
        let last = last.trim_start_matches("Error: ");
        if !UNREACHABLE.iter().any(|sign| lower.contains(sign)) {
            return Error::new(format!("{name} says: {last}"));
        }
        Error::new(format!("cannot reach {name}'s service: {last}")).hint(match self.kind {
            Kind::Podman => {
                "`podman machine start` starts its machine; if there is none yet, `podman machine init` makes one"
            }
            Kind::Docker => "start Docker, and check that you may use its socket",
        })
    }
}

/// For `-v`. No secret is ever among an engine's arguments.
pub fn shown(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default()
}
