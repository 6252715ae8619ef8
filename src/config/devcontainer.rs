//! Reads a `devcontainer.json` as a workspace. Nothing in it runs on the host.

use std::path::Path;
use std::str::FromStr;

use serde_json::{Map, Value};

use super::values::{Parsed, Text};
use super::workspace::{Mode, Workspace, fill_in};
use super::{file, mistake};
use crate::error::{Context, Error, Result};
use crate::plan::WORKDIR;

/// From the top of a project, in order.
pub const PLACES: [&str; 2] = [".devcontainer/devcontainer.json", ".devcontainer.json"];

#[derive(Default)]
pub struct Devcontainer {
    /// Its paths start at the top of the project.
    pub workspace: Workspace,
    /// The keys that have no effect.
    pub ignored: Vec<String>,
}

impl Devcontainer {
    /// `file` is for naming in errors. `folder` holds it, seen from the top of the project.
    pub fn parse(file: &Path, folder: &Path, text: &str) -> Result<Self> {
        let options = jsonc_parser::ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..Default::default()
        };
        let mut keys = match jsonc_parser::parse_to_serde_value(text, &options) {
            Ok(Value::Object(keys)) => keys,
            Ok(_) => return mistake::at(file, None, Error::new("expected a JSON object")),
            Err(error) => {
                return mistake::at(file, Some(error.line_display()), Error::new(error.kind()));
            }
        };
        link_variables(&mut keys).or_else(|cause| mistake::at(file, None, cause))?;
        let mut this = Self::default();
        for (key, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
            let taken = this.take(key, value, folder).context(|| format!("`{key}`"));
            taken.or_else(|cause| mistake::at(file, None, cause))?;
        }
        // A dev container expects the network, and the approval shows it.
        let network = &mut this.workspace.network;
        if network.allow_hosts.is_empty() {
            network.mode.get_or_insert(Parsed(Mode::On));
        }
        Ok(this)
    }

    fn take(&mut self, key: &str, value: &Value, folder: &Path) -> Result<()> {
        let workspace = &mut self.workspace;
        let path = || {
            Ok::<_, Error>(Some(Parsed(
                folder.join(text(value)?.0).display().to_string(),
            )))
        };
        match key {
            "$schema" | "name" => {}
            "image" => workspace.image = Some(text(value)?),
            "dockerFile" | "build.dockerfile" => workspace.build = path()?,
            "context" | "build.context" => workspace.build_context = path()?,
            "build.target" => workspace.build_target = Some(text(value)?),
            "build.args" => {
                for (name, value) in object(value)? {
                    match text(value)? {
                        value if value.contains("${localEnv:") => {
                            self.ignored.push(format!("{key}.{name}"))
                        }
                        value => drop(workspace.build_args.insert(name.clone(), value)),
                    }
                }
            }
            "build" | "customizations" | "customizations.boks" => {
                for (inner, value) in object(value)? {
                    self.take(&format!("{key}.{inner}"), value, folder)?;
                }
            }
            "customizations.boks.network" => workspace.network.mode = Some(parsed(&text(value)?)?),
            "customizations.boks.allow_hosts" => {
                workspace.network.allow_hosts =
                    list(value).iter().map(text).collect::<Result<_>>()?;
            }
            "onCreateCommand" => workspace.image_setup = commands(value)?,
            "postCreateCommand" => workspace.setup = commands(value)?,
            "postStartCommand" => workspace.start = commands(value)?,
            "remoteUser" => workspace.user = Some(text(value)?),
            "containerUser" => drop(workspace.user.get_or_insert(text(value)?)),
            "appPort" | "forwardPorts" => list(value)
                .iter()
                .try_for_each(|port| self.port(key, port))?,
            "containerEnv" | "remoteEnv" => {
                object(value)?
                    .iter()
                    .try_for_each(|(name, value)| self.variable(key, name, value))?;
            }
            "mounts" => list(value).iter().try_for_each(|mount| self.mount(mount))?,
            "dockerComposeFile" => {
                return Err(Error::new("Compose is not supported")
                    .hint("describe the services in a `workspace` section of .boksrc"));
            }
            _ => self.ignored.push(key.into()),
        }
        Ok(())
    }

    fn port(&mut self, key: &str, port: &Value) -> Result<()> {
        let port = text(port)?;
        let local = port
            .trim_start_matches("localhost:")
            .trim_start_matches("127.0.0.1:");
        match local.parse() {
            Ok(port) if self.workspace.network.ports.contains(&Parsed(port)) => {}
            Ok(port) => self.workspace.network.ports.push(Parsed(port)),
            // Another container's, or one for the LAN.
            Err(_) => self.ignored.push(format!("{key} {}", *port)),
        }
        Ok(())
    }

    fn variable(&mut self, key: &str, name: &str, value: &Value) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        match text(value)? {
            value if *value == format!("${{localEnv:{name}}}") => {
                self.workspace.secrets.push(parsed(name)?)
            }
            value if value.contains("${localEnv:") => self.ignored.push(format!("{key}.{name}")),
            // `remoteEnv` wins, whichever comes first.
            _ if key == "containerEnv" && self.workspace.env.contains_key(name) => {}
            value => drop(self.workspace.env.insert(parsed(name)?, value)),
        }
        Ok(())
    }

    /// In the form of Docker's `--mount`, or as an object with the same keys.
    fn mount(&mut self, mount: &Value) -> Result<()> {
        let fields: Vec<(String, String)> = match mount {
            Value::String(line) => {
                let fields = line
                    .split(',')
                    .map(|field| field.split_once('=').unwrap_or((field, "true")));
                fields
                    .map(|(key, value)| (key.trim().into(), value.into()))
                    .collect()
            }
            other => {
                let fields = object(other)?.iter();
                fields
                    .map(|(key, value)| {
                        (
                            key.clone(),
                            value.as_str().map_or_else(|| value.to_string(), Into::into),
                        )
                    })
                    .collect()
            }
        };
        let field = |names: &[&str]| {
            fields
                .iter()
                .find(|(key, _)| names.contains(&&**key))
                .map(|(_, value)| &**value)
        };
        let target = field(&["target", "destination", "dst"])
            .ok_or_else(|| Error::new("one has no target"))?;
        let (target, source) = (
            substitute(target),
            field(&["source", "src"]).unwrap_or_default(),
        );
        let source = source
            .replace("${localWorkspaceFolder}", ".")
            .replace("${localEnv:USERPROFILE}", "")
            .replace("${localEnv:HOME}", "~");
        let source = substitute(&source);
        match field(&["type"]).unwrap_or("volume") {
            _ if source.is_empty() || source.contains("${") || source.ends_with(".sock") => {
                self.ignored.push(format!("mounts {target}"));
            }
            "volume" => self
                .workspace
                .volumes
                .push(parsed(&format!("{source}:{target}"))?),
            "bind" => {
                let is_read_only = matches!(field(&["readonly", "ro"]), Some("true" | "1"));
                let mode = if is_read_only { "ro" } else { "rw" };
                self.workspace
                    .mounts
                    .push(parsed(&format!("{source}:{target}:{mode}"))?);
            }
            _ => self.ignored.push(format!("mounts {target}")),
        }
        Ok(())
    }
}

/// `remoteEnv` may refer to what `containerEnv` sets. All other references are to the image.
fn link_variables(keys: &mut Map<String, Value>) -> Result<()> {
    let set = keys.get("containerEnv").cloned().unwrap_or_default();
    let remote = keys.get_mut("remoteEnv").and_then(Value::as_object_mut);
    // References let a small file describe a huge environment.
    let mut room = Some(file::LIMIT as usize);
    for value in remote.into_iter().flat_map(Map::values_mut) {
        if let Value::String(line) = value {
            *line = fill_in(line, |name, _| {
                let found = room.and(set.get(name)).and_then(|found| text(found).ok())?;
                room = room?.checked_sub(found.len());
                Some(found.0)
            });
        }
    }
    let too_large = || Error::new("`remoteEnv`: the values add up to more than the limit of 1 MiB");
    room.map(drop).ok_or_else(too_large)
}

/// The values are the same for every worktree, so one approval covers them all.
fn substitute(text: &str) -> String {
    text.replace("${containerWorkspaceFolder}", WORKDIR)
        .replace("${localWorkspaceFolder}", WORKDIR)
        .replace("${containerWorkspaceFolderBasename}", "workspace")
        .replace("${localWorkspaceFolderBasename}", "workspace")
        .replace("${devcontainerId}", "workspace")
}

fn text(value: &Value) -> Result<Text> {
    match value {
        Value::String(text) if !text.contains('\0') => Ok(Parsed(substitute(text))),
        Value::Number(_) | Value::Bool(_) => Ok(Parsed(value.to_string())),
        _ => Err(Error::new("expected a string")),
    }
}

fn parsed<T: FromStr<Err = Error>>(text: &str) -> Result<Parsed<T>> {
    text.parse().map(Parsed)
}

fn object(value: &Value) -> Result<&Map<String, Value>> {
    value
        .as_object()
        .ok_or_else(|| Error::new("expected an object"))
}

fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A line for the shell, a list of words, or an object of several of either.
fn commands(value: &Value) -> Result<Vec<Text>> {
    let line = |command: &Value| match command {
        Value::Array(words) => {
            let words = words.iter().map(text).collect::<Result<Vec<_>>>()?;
            Ok(Parsed(shlex::try_join(
                words.iter().map(|word| word.as_str()),
            )?))
        }
        line => text(line),
    };
    match value {
        Value::Object(named) => named.values().map(line).collect(),
        one => Ok(vec![line(one)?]),
    }
}
