//! Gets the tool's variables to the engine, but neither onto its command line nor into its own
//! environment, where a project's dotenv file could steer it.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::process::Command;

use rustix::io::FdFlags;

use super::Engine;
use crate::engine::Kind;
use crate::error::Result;
use crate::origin::Origin;
use crate::plan::Plan;
use crate::sys;

/// The engines' parsers take lines of up to 64 KiB.
const LONGEST_LINE: usize = 60 << 10;
/// Values of several lines are keys and certificates, in practice.
const KEY_ENDINGS: [&str; 7] = [
    "CERT",
    "CERTIFICATE",
    "CREDENTIALS",
    "JSON",
    "KEY",
    "PEM",
    "SECRET",
];
const ENGINES_OWN: [&str; 7] = [
    "BUILDAH",
    "CONTAINER",
    "DOCKER",
    "OCICRYPT",
    "PODMAN",
    "REGISTR",
    "_",
];

/// Docker sets `NAME_PROXY` for each, and the same in lower case, from its config file.
const DOCKERS_PROXIES: [&str; 5] = ["ALL", "FTP", "HTTP", "HTTPS", "NO"];

#[derive(Default)]
pub struct Variables {
    /// An env file, which goes through a pipe.
    lines: String,
    /// What an env file cannot hold. The engine takes these from its own environment.
    awkward: Vec<(String, String)>,
    /// What Docker would add from its config file, logins included.
    withheld: Vec<String>,
}

impl Variables {
    pub fn of(engine: &Engine, plan: &Plan) -> Result<Self> {
        let mut variables = Self::default();
        for (name, value) in &plan.env {
            let name = engine.text(name)?;
            let cannot = |why| engine.cannot(format_args!("pass the variable {name}: {why}"));
            let text = value.value.to_str().filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| cannot("it is not UTF-8 text"))?;
            if name.starts_with('#') || name.contains(|c: char| c.is_whitespace() || c == '*') {
                return Err(cannot("engines take no such name"));
            } else if !text.contains(['\n', '\r']) && name.len() + text.len() < LONGEST_LINE {
                variables.lines += &format!("{name}={text}\n");
            } else if is_harmless(name, text, value.origin) {
                variables.awkward.push((name.into(), text.into()));
            } else if value.origin != Origin::Image {
                return Err(cannot("its value is too long, or has a line break")
                    .hint(format!("export it, and pass it with --env {name}")));
            }
        }
        if engine.client.kind == Kind::Docker {
            let names = DOCKERS_PROXIES.map(|kind| format!("{kind}_PROXY"));
            let names = names
                .into_iter()
                .flat_map(|name| [name.to_lowercase(), name]);
            let is_unset = |name: &String| !plan.env.contains_key(std::ffi::OsStr::new(name));
            variables.withheld = names.filter(is_unset).collect();
        }
        Ok(variables)
    }

    /// Adds the options to `command`. The pipe gets a number from `first_free` up.
    pub fn attach(self, command: &mut Command, first_free: RawFd) -> io::Result<()> {
        let (reader, mut writer) = io::pipe()?;
        let reader = rustix::io::fcntl_dupfd_cloexec(reader, first_free)?;
        command.arg(format!("--env-file=/dev/fd/{}", reader.as_raw_fd()));
        sys::child::before_exec(command, move || {
            rustix::io::fcntl_setfd(&reader, FdFlags::empty())
        });
        for (name, value) in self.awkward {
            command.arg(format!("--env={name}")).env(name, value);
        }
        for name in self.withheld {
            command.arg(format!("--env={name}")).env_remove(name);
        }
        // It may not fit in the pipe. If the engine stops reading, it has failed and says so.
        std::thread::Builder::new().spawn(move || writer.write_all(self.lines.as_bytes()))?;
        Ok(())
    }
}

/// Whether the engine can have this in its own environment.
fn is_harmless(name: &str, value: &str, origin: Origin) -> bool {
    let is_key = KEY_ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !ENGINES_OWN.iter().any(|start| name.starts_with(start));
    match std::env::var_os(name) {
        Some(callers) => callers == value || is_key,
        None => is_key || origin.is_typed(),
    }
}
