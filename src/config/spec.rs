//! The small languages that name a tool and its packages, on the command line and in files.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::values::ToolName;
use crate::error::{Context, Error, Result};

/// `TOOL[@VERSION][:PACKAGE,...]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolSpec {
    /// A tool's name, or the path of a program.
    pub name: String,
    /// A tag, a digest or `host`.
    pub version: Option<String>,
    pub packages: Vec<String>,
}

impl ToolSpec {
    pub fn is_path(&self) -> bool {
        self.name.contains('/')
    }

    fn parse(word: &str) -> Result<Self> {
        // A path may hold any character, so it takes no suffix but this one.
        if word.starts_with(['/', '.']) {
            let on_host = word.strip_suffix("@host");
            return Ok(Self {
                name: on_host.unwrap_or(word).to_owned(),
                version: on_host.map(|_| "host".to_owned()),
                packages: Vec::new(),
            });
        }
        let (name, rest) = word.split_at(word.find(['@', ':']).unwrap_or(word.len()));
        if !name.contains('/') {
            name.parse::<ToolName>()?;
        }
        let digest = "@sha256:";
        let skipped = if rest.starts_with(digest) {
            digest.len()
        } else {
            0
        };
        let version_end = rest[skipped..]
            .find(':')
            .map_or(rest.len(), |at| skipped + at);
        let (version, packages) = rest.split_at(version_end);
        if version == "@" {
            return Err(Error::new("no version follows `@`"));
        }
        let spec = Self {
            name: name.to_owned(),
            version: version.strip_prefix('@').map(str::to_owned),
            packages: packages
                .strip_prefix(':')
                .map(split_packages)
                .unwrap_or_default(),
        };
        for package in &spec.packages {
            check_package(name, package)?;
        }
        Ok(spec)
    }
}

/// Splits at commas, but for those before a comparison or inside brackets (`httpx[cli,http2]`).
fn split_packages(list: &str) -> Vec<String> {
    let mut packages: Vec<String> = Vec::new();
    for piece in list.split(',').map(str::trim) {
        match packages.last_mut() {
            Some(last)
                if piece.starts_with(['<', '>', '=', '!', '~'])
                    || last.rfind('[') > last.rfind(']') =>
            {
                last.extend([",", piece]);
            }
            _ => packages.push(piece.to_owned()),
        }
    }
    packages
}

fn check_package(tool: &str, package: &str) -> Result<()> {
    // `24`, `3.12-slim` and `v1.2` are tags; `7zip` and `2to3` are packages.
    let stem = package.split('-').next().unwrap_or_default();
    let stem = stem
        .strip_prefix('v')
        .filter(|v| v.contains('.'))
        .unwrap_or(stem);
    let is_number = !stem.is_empty() && stem.chars().all(|c| c.is_ascii_digit() || c == '.');
    if is_number || package == "latest" {
        return Err(
            Error::new(format!("`{package}` is a version, but packages follow `:`"))
                .hint(format!("write {tool}@{package}")),
        );
    }
    if package.is_empty() || package.starts_with('-') {
        return Err(Error::new(format!(
            "`{package}` is not the name of a package"
        )));
    }
    Ok(())
}

impl FromStr for ToolSpec {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        Self::parse(word).context(|| format!("cannot use `{word}` as a tool"))
    }
}

impl fmt::Display for ToolSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(version) = &self.version {
            write!(f, "@{version}")?;
        }
        if !self.packages.is_empty() {
            write!(f, ":{}", self.packages.join(","))?;
        }
        Ok(())
    }
}

/// A package manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Pip,
    Npm,
    Gem,
    Apt,
    Apk,
}

impl Provider {
    pub const ALL: [Self; 5] = [Self::Pip, Self::Npm, Self::Gem, Self::Apt, Self::Apk];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pip => "pip",
            Self::Npm => "npm",
            Self::Gem => "gem",
            Self::Apt => "apt",
            Self::Apk => "apk",
        }
    }

    /// Splits `PROVIDER:REST`; `form` is what an error calls the whole.
    fn split<'a>(text: &'a str, form: &str) -> Result<(Self, &'a str)> {
        match text.split_once(':') {
            Some((provider, rest)) if !rest.is_empty() => Ok((provider.parse()?, rest)),
            _ => Err(Error::new(format!("`{text}` is not of the form {form}"))),
        }
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|known| known.name() == word);
        known.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::new(format!("unknown provider `{word}`; there are {names}"))
        })
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// `PROVIDER:PACKAGE`, in an entry's `packages`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub provider: Provider,
    /// A name, perhaps with a version, as the provider spells it.
    pub requirement: String,
}

impl FromStr for Package {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (provider, requirement) = Provider::split(text, "PROVIDER:PACKAGE, as in apt:git")?;
        Ok(Self {
            provider,
            requirement: requirement.to_owned(),
        })
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider, self.requirement)
    }
}

/// `@PROVIDER:FILE`: a file that lists packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackageFile {
    pub provider: Provider,
    pub path: PathBuf,
}

impl FromStr for PackageFile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let form = "@PROVIDER:FILE, as in @pip:requirements.txt";
        let (provider, path) = Provider::split(text.strip_prefix('@').unwrap_or(text), form)?;
        Ok(Self {
            provider,
            path: path.into(),
        })
    }
}

impl fmt::Display for PackageFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}:{}", self.provider, self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_splits_into_name_version_and_packages() {
        let cases: [(&str, &str, Option<&str>, &[&str]); 8] = [
            ("rg", "rg", None, &[]),
            ("grep@host", "grep", Some("host"), &[]),
            (
                "python@3.12:requests,jinja2>=3.0,<4",
                "python",
                Some("3.12"),
                &["requests", "jinja2>=3.0,<4"],
            ),
            (
                "python:httpx[cli,http2],2to3",
                "python",
                None,
                &["httpx[cli,http2]", "2to3"],
            ),
            (
                "node:@types/node@22,lodash",
                "node",
                None,
                &["@types/node@22", "lodash"],
            ),
            ("jq@sha256:ab:x", "jq", Some("sha256:ab"), &["x"]),
            ("/opt/a@b/c:d", "/opt/a@b/c:d", None, &[]),
            ("./run@host", "./run", Some("host"), &[]),
        ];
        for (word, name, version, packages) in cases {
            let spec: ToolSpec = word.parse().unwrap();
            assert_eq!((&*spec.name, spec.version.as_deref()), (name, version));
            assert_eq!(spec.packages, packages);
            assert_eq!(spec.to_string(), word);
        }
    }

    #[test]
    fn a_version_in_place_of_packages_is_refused() {
        for version in ["24", "3.12-slim", "v1.2", "latest"] {
            let error = format!("node:{version}").parse::<ToolSpec>().unwrap_err();
            assert_eq!(error.hints(), [format!("write node@{version}")]);
        }
    }

    #[test]
    fn empty_parts_and_options_are_refused() {
        for word in [
            "",
            "@1",
            "a@",
            "a@:b",
            "a:",
            "a:b,,c",
            "a:--index-url=x",
            "a b",
        ] {
            assert!(word.parse::<ToolSpec>().is_err(), "{word}");
        }
    }
}
