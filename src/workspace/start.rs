//! How `up` starts a supervisor.
//!
//! It writes the [`Blueprint`] to its stdin and reads [`News`] from its stdout, a line each. If `up`
//! goes away before the verdict, the workspace stops.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::Blueprint;
use crate::backend::Backend;
use crate::dirs::{self, Dirs};
use crate::error::{Context, Error, Result};
use crate::ui;

#[derive(Serialize, Deserialize)]
pub enum News {
    Output(String),
    Ready,
    Failed { message: String, hints: Vec<String> },
}

/// Returns when the workspace is ready.
pub fn supervisor(blueprint: &Blueprint, backend: &Backend, dirs: &Dirs) -> Result<()> {
    let order = serde_json::to_string(blueprint).context(|| "its path has to be UTF-8")?;
    let mut command = Command::new(dirs::own_binary()?);
    command
        .arg0("boks")
        .args(["-w", "supervise"])
        .current_dir(&blueprint.top);
    command
        .env_remove("BOKS_ARGS")
        .env("BOKS_BACKEND", backend.name());
    // These may be relative to the folder that this process is in.
    command.env("BOKS_CACHE_DIR", &dirs.store);
    command.envs(
        dirs.config_is_named
            .then_some(("BOKS_CONFIG", &dirs.config)),
    );
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    #[allow(
        clippy::zombie_processes,
        reason = "it is meant to outlive this process"
    )]
    let mut supervisor = command.spawn()?;
    let (Some(mut stdin), Some(stdout)) = (supervisor.stdin.take(), supervisor.stdout.take())
    else {
        unreachable!("both are pipes");
    };
    writeln!(stdin, "{order}")?;
    for line in BufReader::new(stdout).lines() {
        match serde_json::from_str(&line?)? {
            News::Output(line) if ui::shows(ui::Verbosity::Normal) => {
                drop(writeln!(io::stderr(), "{line}"))
            }
            News::Output(_) => {}
            News::Ready => return Ok(()),
            News::Failed { message, hints } => {
                return Err(hints.into_iter().fold(Error::new(message), Error::hint));
            }
        }
    }
    Err(Error::new("its supervisor ended").hint("boks -w logs may say why"))
}

/// The supervisor's side.
pub fn read_order() -> Result<Blueprint> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    serde_json::from_str(&line).context(|| "`boks -w up` starts the supervisor")
}

pub fn tell(news: &News) {
    // `up` may be gone, and its stdin says so.
    let _ = serde_json::to_string(news).map(|line| writeln!(io::stdout(), "{line}"));
}

pub fn tell_failure(error: &Error) {
    tell(&News::Failed {
        message: error.to_string(),
        hints: error.hints().into(),
    });
}
