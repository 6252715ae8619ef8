//! A stage as far as it has got, and the instructions that only change its settings.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::instruction::{Command, Setting};
use super::words::Scope;
use crate::build::{Stage, hash};
use crate::error::{Error, Result};
use crate::image::{Config, Platform};
use crate::origin::Origin;
use crate::plan::Root;
use crate::policy::{Base, DEFAULT_PATH};
use crate::store::Key;

const MOST_VARIABLES: usize = 2000;
const DEFAULT_SHELL: [&str; 2] = ["/bin/sh", "-c"];

/// The files of an image or a step.
#[derive(Clone)]
pub struct Snapshot {
    pub root: PathBuf,
    /// As in [`Stage`].
    pub name: String,
    /// The last has the root.
    pub parts: Vec<Key>,
}

#[derive(Clone)]
pub struct State {
    pub files: Snapshot,
    pub config: Config,
    /// The ARGs that are in force and have a value.
    pub args: BTreeMap<String, String>,
    /// An ENTRYPOINT drops a CMD that was only inherited.
    pub has_own_cmd: bool,
}

/// Where ARGs get their values.
pub struct Arguments<'a> {
    pub given: &'a BTreeMap<String, String>,
    /// Those declared before the first FROM, and the predefined ones.
    pub global: BTreeMap<String, String>,
    pub spent: Cell<usize>,
}

impl Snapshot {
    pub fn key(&self) -> &Key {
        self.parts.last().expect("some entry has the root")
    }

    /// With no leases.
    pub fn stage(&self) -> Stage {
        Stage {
            base: Base::new(Root::Image(self.root.clone())),
            name: self.name.clone(),
            parts: self.parts.clone(),
            root_part: Some(self.key().clone()),
            leases: Vec::new(),
        }
    }
}

impl<'a> Arguments<'a> {
    pub fn new(given: &'a BTreeMap<String, String>, target: Option<&str>) -> Self {
        let Platform {
            os, architecture, ..
        } = Platform::host();
        let platform = format!("{os}/{architecture}");
        let mut global = BTreeMap::new();
        global.insert("TARGETSTAGE".into(), target.unwrap_or("default").into());
        for side in ["BUILD", "TARGET"] {
            let values = [&platform, &os, &architecture, ""];
            for (name, value) in ["PLATFORM", "OS", "ARCH", "VARIANT"].iter().zip(values) {
                global.insert(format!("{side}{name}"), value.into());
            }
        }
        let spent = Cell::new(0);
        Self {
            given,
            global,
            spent,
        }
    }

    /// A later variable wins.
    pub fn scope<'s>(
        &'s self,
        variables: impl IntoIterator<Item = (&'s str, &'s str)>,
        escape: char,
    ) -> Scope<'s> {
        Scope {
            variables: variables.into_iter().collect(),
            escape,
            spent: &self.spent,
        }
    }

    /// What a FROM sees.
    pub fn global_scope(&self, escape: char) -> Scope<'_> {
        self.scope(borrowed(&self.global), escape)
    }

    pub fn declare_global(&mut self, setting: &Setting, escape: char) -> Result<()> {
        if let Setting::Arg(declarations) = setting {
            for declaration in declarations {
                let declared = self.declare(declaration, &self.global_scope(escape))?;
                self.global.extend(declared);
            }
        }
        Ok(())
    }

    fn declare(
        &self,
        (name, default): &(String, Option<String>),
        scope: &Scope,
    ) -> Result<Option<(String, String)>> {
        let name = variable_name(name, scope)?;
        let value = match (self.given.get(&name), default) {
            (Some(given), _) => Some(given.clone()),
            (None, Some(default)) => Some(scope.word(default)?),
            (None, None) => self.global.get(&name).cloned(),
        };
        Ok(value.map(|value| (name, value)))
    }
}

impl State {
    pub fn new(files: Snapshot, config: Config) -> Self {
        let mut state = Self {
            files,
            config,
            args: BTreeMap::new(),
            has_own_cmd: false,
        };
        if !state.config.variables().any(|(name, _)| name == "PATH") {
            state.set_env("PATH", DEFAULT_PATH);
        }
        state
    }

    /// With no leases.
    pub fn stage(&self) -> Stage {
        let mut stage = self.files.stage();
        stage.name = format!("boks-step-{}", hash(&(&stage.name, &self.config)));
        for (name, value) in self.config.variables() {
            stage.set_env(name, value, Origin::Image);
        }
        stage
    }

    fn set_env(&mut self, name: &str, value: &str) {
        let (env, start) = (&mut self.config.env, format!("{name}="));
        match env.iter_mut().rfind(|pair| pair.starts_with(&start)) {
            Some(pair) => *pair = start + value,
            None => env.push(start + value),
        }
    }

    /// An ENV hides an ARG of the same name.
    pub fn scope<'s>(&'s self, arguments: &'s Arguments, escape: char) -> Scope<'s> {
        arguments.scope(borrowed(&self.args).chain(self.config.variables()), escape)
    }

    /// `path` from the work directory, with no `..` left in it.
    pub fn absolute(&self, path: &str) -> PathBuf {
        let start = self.config.working_dir.as_deref().unwrap_or("/");
        clean(&Path::new(start).join(path)).0
    }

    pub fn words(&self, command: &Command) -> Vec<String> {
        match command {
            Command::Exec(words) => words.clone(),
            Command::Shell(text) | Command::Script(text) => match &self.config.shell[..] {
                [] => DEFAULT_SHELL
                    .iter()
                    .chain([&&**text])
                    .map(|&word| word.into())
                    .collect(),
                shell => shell.iter().chain([text]).cloned().collect(),
            },
        }
    }

    pub fn set(&mut self, setting: &Setting, arguments: &Arguments, escape: char) -> Result<()> {
        let scope = self.scope(arguments, escape);
        let all = |words: &[String]| -> Result<Vec<_>> {
            words.iter().map(|word| scope.word(word)).collect()
        };
        match setting {
            Setting::Arg(declarations) => {
                for declaration in declarations {
                    let declared =
                        arguments.declare(declaration, &self.scope(arguments, escape))?;
                    self.args.extend(declared);
                }
            }
            Setting::Env(pairs) => {
                check_count(pairs.len())?;
                for (name, value) in expand(pairs, &scope, variable_name)? {
                    self.set_env(&name, &value);
                }
            }
            Setting::Label(pairs) => {
                let labels = expand(pairs, &scope, |name, scope| scope.filled(name, "the name"))?;
                self.config.labels.extend(labels);
            }
            Setting::User(user) => {
                self.config.user = Some(scope.word(user)?).filter(|user| !user.is_empty());
            }
            Setting::Shell(shell) => self.config.shell.clone_from(shell),
            Setting::Entrypoint(command) => {
                self.config.entrypoint = self.words(command);
                if !self.has_own_cmd {
                    self.config.cmd.clear();
                }
            }
            Setting::Cmd(command) => {
                (self.config.cmd, self.has_own_cmd) = (self.words(command), true)
            }
            Setting::Expose(words) => {
                for word in all(words)?.iter().flat_map(|word| word.split_whitespace()) {
                    let ports = ports(word).ok_or_else(|| {
                        Error::new(format!("{word:?} is not a port"))
                            .hint("write 80, 53/udp or 8000-8010")
                    })?;
                    for port in ports {
                        arguments.scope([], escape).spend(port.len())?;
                        self.config.exposed_ports.insert(port);
                    }
                }
            }
            Setting::Volume(words) => {
                let paths = words.iter().map(|word| scope.filled(word, "the volume"));
                let paths = paths.collect::<Result<Vec<_>>>()?;
                self.config.volumes.extend(paths);
            }
            Setting::StopSignal(signal) => {
                self.config.stop_signal = Some(scope.filled(signal, "the signal")?);
            }
            Setting::OnBuild(text) => self.config.on_build.push(text.clone()),
            Setting::Nothing => {}
        }
        Ok(())
    }
}

/// `path` from the root, with no `..` left in it, and whether one tried to go above that.
pub fn clean(path: &Path) -> (PathBuf, bool) {
    let (mut cleaned, mut leaves) = (PathBuf::from("/"), false);
    for component in path.components() {
        match component {
            Component::Normal(name) => cleaned.push(name),
            Component::ParentDir => leaves |= !cleaned.pop(),
            _ => {}
        }
    }
    (cleaned, leaves)
}

fn borrowed(variables: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    variables.iter().map(|(name, value)| (&**name, &**value))
}

/// All values are as they were before the instruction.
fn expand(
    pairs: &[(String, String)],
    scope: &Scope,
    name_of: fn(&str, &Scope) -> Result<String>,
) -> Result<Vec<(String, String)>> {
    let pair = |(name, value): &(String, String)| Ok((name_of(name, scope)?, scope.word(value)?));
    pairs.iter().map(pair).collect()
}

fn variable_name(word: &str, scope: &Scope) -> Result<String> {
    check_count(scope.variables.len())?;
    match scope.filled(word, "the name")? {
        name if name.contains('=') => Err(Error::new(format!("the name {name:?} has a ="))),
        name => Ok(name),
    }
}

fn check_count(variables: usize) -> Result<()> {
    if variables > MOST_VARIABLES {
        let cause = format!("that is past the limit of {MOST_VARIABLES} variables");
        return Err(Error::new(cause));
    }
    Ok(())
}

fn ports(word: &str) -> Option<impl Iterator<Item = String>> {
    // Docker takes a host's port before the colon, and drops it.
    let word = word.rsplit(':').next()?;
    let (range, protocol) = word.split_once('/').unwrap_or((word, "tcp"));
    let protocol = ["tcp", "udp", "sctp"]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(protocol))?;
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let range = first.parse::<u16>().ok()?..=last.parse().ok()?;
    (!range.is_empty()).then(|| range.map(move |port| format!("{port}/{protocol}")))
}
