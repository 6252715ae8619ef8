//! The logins that Docker and podman keep, in their files or behind credential helpers.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Deserialize;

use super::{Endpoint, Patience};
use crate::error::{Context, Error, Result};
use crate::image::limits::read_document;
use crate::image::reference::{DOCKER_HUB, canonical_registry};
use crate::{host_programs, ui};

const HELPER_TIME: Duration = Duration::from_secs(10);
/// The name under which Docker keeps its login for the Hub.
const HUB_SERVER: &str = "https://index.docker.io/v1/";

/// Not `Debug`, so that it cannot end up in a message.
#[derive(Clone)]
pub enum Login {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth refresh token.
    IdentityToken(String),
}

/// What a search for a login gave. A public image needs none, so problems are only collected.
#[derive(Default)]
pub struct Search {
    pub login: Option<Login>,
    pub problems: Vec<Error>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthFile {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

pub fn search(endpoint: &Endpoint, patience: Patience) -> Search {
    let mut problems = Vec::new();
    let mut note = |result: Result<Option<Login>>| {
        result.unwrap_or_else(|problem| {
            ui::detail(&problem);
            problems.push(problem);
            None
        })
    };
    let login = auth_files().find_map(|path| {
        let unreadable = || format!("cannot use the logins in {}", path.display());
        let file = match AuthFile::read(&path).context(unreadable) {
            Ok(file) => file,
            Err(problem) => return note(Err(problem)),
        };
        file.helper(&endpoint.host)
            .and_then(|helper| note(ask_helper(helper, &endpoint.host, patience)))
            .or_else(|| note(file.entry(endpoint)?.login().context(unreadable)))
    });
    Search { login, problems }
}

/// In podman's order, which ends with Docker's file.
fn auth_files() -> impl Iterator<Item = PathBuf> {
    let named = |name| {
        env::var_os(name)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    };
    let folder = |name, default| named(name).or_else(|| Some(env::home_dir()?.join(default)));
    [
        named("REGISTRY_AUTH_FILE"),
        named("XDG_RUNTIME_DIR").map(|run| run.join("containers/auth.json")),
        folder("XDG_CONFIG_HOME", ".config").map(|config| config.join("containers/auth.json")),
        folder("DOCKER_CONFIG", ".docker").map(|docker| docker.join("config.json")),
    ]
    .into_iter()
    .flatten()
}

impl AuthFile {
    fn read(path: &Path) -> Result<Self> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            file => parse(&read_document(file?)?),
        }
    }

    fn helper(&self, host: &str) -> Option<&str> {
        let own = self.cred_helpers.iter().find(|(key, _)| scope(key) == host);
        let helper = own.map_or(&self.creds_store, |(_, helper)| helper);
        (!helper.is_empty()).then_some(helper)
    }

    /// podman also keeps logins for a part of a registry. The most specific one wins.
    fn entry(&self, endpoint: &Endpoint) -> Option<&Entry> {
        let wanted = format!("{}/{}/", endpoint.host, endpoint.repository);
        let scoped = self
            .auths
            .iter()
            .map(|(key, entry)| (scope(key) + "/", entry));
        let covering = scoped.filter(|(scope, _)| wanted.starts_with(scope));
        Some(covering.max_by_key(|(scope, _)| scope.len())?.1)
    }
}

/// What a key of an auth file covers: `HOST` or `HOST/PATH`. The path of a URL does not count.
fn scope(key: &str) -> String {
    let (is_url, key) = key
        .split_once("://")
        .map_or((false, key), |(_, rest)| (true, rest));
    match key.split_once('/').unwrap_or((key, "")) {
        (host, path) if is_url || path.is_empty() => canonical_registry(host),
        (host, path) => format!("{}/{path}", canonical_registry(host)),
    }
}

impl Entry {
    fn login(&self) -> Result<Option<Login>> {
        if !self.identitytoken.is_empty() {
            return Ok(Some(Login::IdentityToken(self.identitytoken.clone())));
        }
        if self.auth.is_empty() {
            return Ok(Login::new(&self.username, &self.password));
        }
        let pair = STANDARD_NO_PAD.decode(self.auth.trim_end_matches('='));
        let pair = pair.ok().and_then(|pair| String::from_utf8(pair).ok());
        match pair.as_deref().and_then(|pair| pair.split_once(':')) {
            Some((user, password)) => Ok(Login::new(user, password)),
            None => Err(Error::new("`auth` is not USER:PASSWORD in base64")),
        }
    }
}

impl Login {
    fn new(user: &str, secret: &str) -> Option<Self> {
        match (user, secret) {
            ("", "") => None,
            ("<token>", token) => Some(Self::IdentityToken(token.into())),
            (user, password) => Some(Self::Password {
                user: user.into(),
                password: password.into(),
            }),
        }
    }
}

fn ask_helper(helper: &str, host: &str, patience: Patience) -> Result<Option<Login>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }

    let program = format!("docker-credential-{helper}");
    let ask = || {
        let mut command =
            host_programs::command(&program).ok_or(Error::new("it is not on PATH"))?;
        command
            .arg("get")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn()?;
        let server = if host == DOCKER_HUB { HUB_SERVER } else { host };
        let deadline = patience.deadline().min(Instant::now() + HELPER_TIME);
        let output = converse(&mut child, server, deadline);
        let _ = child.kill();
        child.wait()?;
        match output? {
            // The protocol's way to say that there is no login.
            text if text.starts_with(b"credentials not found") => Ok(None),
            text => parse(&text).map(|answer: Answer| Login::new(&answer.username, &answer.secret)),
        }
    };
    ask().context(|| format!("the credential helper {program} gave no login"))
}

fn converse(helper: &mut Child, question: &str, deadline: Instant) -> io::Result<Vec<u8>> {
    struct Until<R>(R, Instant);

    impl<R: Read + std::os::fd::AsFd> Read for Until<R> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let left = self.1.saturating_duration_since(Instant::now());
            let left = Timespec::try_from(left).map_err(io::Error::other)?;
            match rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&left))? {
                0 => Err(io::Error::other("it does not answer")),
                _ => self.0.read(buffer),
            }
        }
    }

    let (stdin, stdout) = (helper.stdin.take(), helper.stdout.take());
    // A helper may answer without reading the question.
    let _ = stdin.expect("it is piped").write_all(question.as_bytes());
    read_document(Until(stdout.expect("it is piped"), deadline))
}

/// Says only where the fault is, since serde's own message may quote a secret.
pub fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::new(format!("unexpected content at line {}", error.line())))
}
