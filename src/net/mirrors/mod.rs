//! The user's package mirrors, and how to tell a package manager in a sandbox about them.
//!
//! Only the user's and the system's settings count. A project's own files are never read.

mod apk;
mod apt;
mod defaults;
mod gem;
mod netrc;
mod npm;
mod pip;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use url::Url;

pub use defaults::Defaults;

use crate::config::spec::Provider;
use crate::error::{Context, Error, Result};
use crate::image::View;

/// Inside the sandbox, for the files that have no place of their own.
const FOLDER: &str = "/boks/mirrors";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credentials {
    Withhold,
    Include,
}

impl Credentials {
    /// As the user has chosen.
    pub fn of(protection: &crate::grants::Protection) -> Self {
        match protection.mirror_credentials {
            true => Self::Include,
            false => Self::Withhold,
        }
    }
}

/// Where the user's settings are found.
#[derive(Clone, Debug)]
pub struct User {
    system: View,
    home: Option<PathBuf>,
    variables: BTreeMap<String, String>,
}

/// What a sandbox needs to download from where the user does. Empty for a user with no mirror.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirrors {
    /// The user's mirrors, never with credentials.
    pub sources: Vec<Url>,
    /// Whether one of them takes the place of the manager's own default.
    pub replaces_default: bool,
    /// Variables to set.
    pub env: Vec<(&'static str, String)>,
    /// Files to show, by their path in the sandbox. Some replace the image's.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The same, for a sandbox on the host's network only: a proxy that is this manager's alone.
    pub proxy_files: Vec<(PathBuf, Vec<u8>)>,
    /// Whether the user has credentials for a mirror, be they included or withheld.
    pub has_credentials: bool,
}

impl User {
    pub fn current(home: Option<&Path>) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self {
            system: View::new("/"),
            home: home.map(Path::to_owned),
            variables: env::vars_os().filter_map(text).collect(),
        }
    }

    /// `root` is the sandbox's: an unpacked image, or `/`.
    pub fn mirrors(
        &self,
        manager: Provider,
        root: &Path,
        credentials: Credentials,
    ) -> Result<Mirrors> {
        let mut found = Findings {
            mirrors: Mirrors::default(),
            credentials,
        };
        let image = View::new(root);
        match manager {
            Provider::Pip => pip::find(self, &mut found),
            Provider::Npm => npm::find(self, &mut found),
            Provider::Gem => gem::find(self, &mut found),
            Provider::Apt => apt::find(self, &image, &mut found),
            Provider::Apk => apk::find(self, &image, &mut found),
        }
        .context(|| format!("cannot use your mirror settings for {manager}"))?;
        Ok(found.mirrors)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let value = self.variables.get(name)?;
        (!value.is_empty()).then_some(value)
    }

    fn in_home(&self, name: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(name))
    }

    fn in_config(&self, name: &str) -> Option<PathBuf> {
        let named = self.variable("XDG_CONFIG_HOME").and_then(|f| self.path(f));
        Some(named.or_else(|| self.in_home(".config"))?.join(name))
    }

    /// A relative path would lead into the project, so it names nothing.
    fn path(&self, text: &str) -> Option<PathBuf> {
        match text.strip_prefix("~/") {
            Some(rest) => self.in_home(rest),
            None => text.starts_with('/').then(|| text.into()),
        }
    }
}

impl Mirrors {
    /// A file of the image, as the sandbox is going to have it.
    fn text_of(&self, image: &View, file: &Path) -> Option<String> {
        let file = image.resolve(file)?;
        match self.files.iter().find(|(path, _)| *path == file) {
            Some((_, content)) => Some(String::from_utf8_lossy(content).into()),
            None => image.text(file),
        }
    }
}

/// Every address passes through here, so that credentials are dropped in one place.
struct Findings {
    mirrors: Mirrors,
    credentials: Credentials,
}

impl Findings {
    /// Records a mirror, and gives its address as the sandbox is to have it.
    fn source(&mut self, url: Url) -> String {
        self.mirrors.sources.push(without_login(url.clone()));
        self.address(url)
    }

    fn address(&mut self, url: Url) -> String {
        match has_login(&url) && self.may_tell_secret() {
            true => url.into(),
            false => without_login(url).into(),
        }
    }

    fn may_tell_secret(&mut self) -> bool {
        self.mirrors.has_credentials = true;
        self.credentials == Credentials::Include
    }

    /// Shows a file of boks's own, and names it in `variable`.
    fn file(&mut self, variable: &'static str, name: &str, content: String) {
        let path = format!("{FOLDER}/{name}");
        self.mirrors
            .files
            .push((path.clone().into(), content.into()));
        self.mirrors.env.push((variable, path));
    }

    /// The certificate authority that the user gave this manager for its mirrors.
    fn authority(&mut self, user: &User, variable: &'static str, file: Option<&String>) {
        let file = file.filter(|_| !self.mirrors.sources.is_empty());
        if let Some(content) = file.and_then(|file| user.system.text(user.path(file)?)) {
            self.file(variable, &format!("{variable}.pem"), content);
        }
    }
}

/// `None` for a folder, a disc or the like, which a sandbox cannot download from.
fn web_address(text: &str, setting: &str) -> Result<Option<Url>> {
    let scheme = text
        .split_once("://")
        .map(|(scheme, _)| scheme.to_lowercase());
    if !matches!(scheme.as_deref(), Some("http" | "https")) {
        return Ok(None);
    }
    // The text may hold a password, so the message leaves it out.
    let refuse = |cause| Error::new(format!("{setting} is not a valid URL: {cause}"));
    Url::parse(text).map(Some).map_err(refuse)
}

/// Falling back to the public registry could install a stranger's package of the same name.
fn required_address(text: &str, setting: &str) -> Result<Url> {
    web_address(text, setting)?
        .ok_or_else(|| Error::new(format!("{setting} does not start with http:// or https://")))
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn without_login(mut url: Url) -> Url {
    // These fail only for an address with no host, which has no login either.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

fn unquoted(text: &str) -> &str {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or_else(|| within('\'')).unwrap_or(text)
}
