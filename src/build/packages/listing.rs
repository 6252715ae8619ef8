//! Reading the files that list packages. Their text is all that a build gets of the project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::order::{ListFile, Wanted, without_login};
use super::requirements::{self, Line};
use crate::build::{Builder, hash};
use crate::config::file;
use crate::config::spec::Provider;
use crate::error::{Context, Error, Result};
use crate::memo::Stamp;
use crate::{policy, repo, ui};

/// npm's lockfiles are the large ones.
pub(super) const LARGEST_FILE: u64 = 32 << 20;
const MOST_FILES: usize = 100;

/// What a driver is given.
#[derive(Default)]
pub struct Listing {
    pub names: Vec<String>,
    /// By the name that the driver knows each by.
    pub files: BTreeMap<String, String>,
    /// Each path that was tried. A stamp is `None` if nothing was there.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    is_too_new_for_stamps: bool,
}

impl Listing {
    pub fn of_files(wanted: &Wanted, builder: &Builder) -> Result<Self> {
        let mut listing = Self::default();
        for list in &wanted.files {
            let path = list.cwd.join(&list.path);
            let mut reader = Reader {
                listing: &mut listing,
                builder,
                project: project_of(list, builder),
                open: Vec::new(),
            };
            let provider = wanted.provider;
            reader
                .add(provider, &path)
                .context(|| format!("cannot use @{provider}:{}", list.path.display()))?;
        }
        Ok(listing)
    }

    pub fn hash(&self) -> String {
        hash(&(&self.names, &self.files))
    }

    /// What stays the same for as long as the files do.
    pub fn stamps(self) -> Option<Vec<(PathBuf, Option<Stamp>)>> {
        (!self.is_too_new_for_stamps).then_some(self.stamps)
    }

    pub fn add_name(&mut self, provider: Provider, name: &str) -> Result<()> {
        if name.starts_with('-') || name.contains(char::is_control) {
            let name = without_login(name);
            return Err(Error::new(format!("`{name}` is not the name of a package")));
        }
        if is_local(name) || (provider == Provider::Pip && requirements::is_local(name)) {
            return Err(local(name));
        }
        self.names.push(name.into());
        Ok(())
    }
}

fn is_local(source: &str) -> bool {
    let starts = [".", "/", "~/", "file:", "link:", "workspace:"];
    starts.iter().any(|start| source.starts_with(start))
}

fn local(what: &str) -> Error {
    Error::new(format!(
        "`{what}` needs local files, and a build never sees those"
    ))
    .hint("list only what a repository has; the tool itself sees the work directory")
}

/// The folder that a file and its includes have to stay in.
fn project_of(list: &ListFile, builder: &Builder) -> PathBuf {
    let home = builder.dirs.home.as_deref();
    let (own, path) = (
        repo::project_root(&list.cwd, home),
        list.cwd.join(&list.path),
    );
    if path.starts_with(&own) && !path.iter().any(|name| name == "..") {
        return own;
    }
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.map_or(own, |folder| repo::project_root(&folder, home))
}

struct Reader<'a> {
    listing: &'a mut Listing,
    builder: &'a Builder<'a>,
    project: PathBuf,
    /// The requirements files that are being read, outermost first.
    open: Vec<PathBuf>,
}

impl Reader<'_> {
    fn add(&mut self, provider: Provider, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let instead = |other: &str| {
            Err(Error::new(format!("{provider} takes no such file")).hint(format!("name {other}")))
        };
        match provider {
            Provider::Pip if name.ends_with(".toml") || name.starts_with("Pipfile") => {
                instead("a requirements file, such as `uv export` or `pip freeze` writes")
            }
            Provider::Pip => {
                let copy = self.requirements(path)?;
                let all = self.listing.files.entry("requirements.txt".into());
                all.or_default().extend(["-r ", &copy, "\n"]);
                Ok(())
            }
            Provider::Npm | Provider::Gem if is_lockfile(&name) => {
                instead("the file that it is the lock of")
            }
            Provider::Npm if name.ends_with(".json") => self.package_json(path),
            Provider::Gem if name.to_lowercase().contains("gemfile") || name == "gems.rb" => {
                self.gemfile(path)
            }
            _ => self.names(provider, path),
        }
    }

    /// `None` if there is no such file. A repository must not get a secret sent to a build.
    fn read(&mut self, path: &Path) -> Result<Option<String>> {
        if self.listing.stamps.len() == MOST_FILES {
            return Err(Error::new(format!("it takes over {MOST_FILES} files")));
        }
        let Builder {
            protection, dirs, ..
        } = self.builder;
        let is_secret = |real: PathBuf| {
            let below = real.strip_prefix(&self.project).unwrap_or(Path::new(""));
            let is_hidden = below.as_os_str().as_encoded_bytes().starts_with(b".");
            (is_hidden && !repo::can_be_project(&self.project, dirs.home.as_deref()))
                || below.iter().any(|name| name == ".git")
                || policy::step::is_secret(&real, protection, dirs)
        };
        if path.canonicalize().is_ok_and(is_secret) {
            return Err(Error::new("it is a protected file"));
        }
        let is_stream = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let content = match is_stream {
            true => Err(Error::new("it is not a regular file").hint("save the list in a file")),
            false => file::read_inside_up_to(LARGEST_FILE, &self.project, path),
        }?;
        let stamp = content.as_ref().map(|content| content.stamp);
        self.listing.is_too_new_for_stamps |= stamp == Some(None);
        self.listing.stamps.push((path.into(), stamp.flatten()));
        Ok(content.map(|content| content.text.replace("\r\n", "\n").replace('\r', "\n")))
    }

    fn require(&mut self, path: &Path) -> Result<String> {
        self.read(path)?
            .ok_or_else(|| Error::new("there is no such file"))
    }

    fn beside(&mut self, path: &Path, name: &str) -> Result<Option<String>> {
        self.read(&path.with_file_name(name))
            .context(|| format!("cannot read {name}"))
    }

    fn set_once(&mut self, name: &str, text: String) -> Result<()> {
        match self.listing.files.insert(name.into(), text) {
            Some(_) => Err(Error::new(format!("one {name} is named already"))),
            None => Ok(()),
        }
    }

    fn names(&mut self, provider: Provider, path: &Path) -> Result<()> {
        for (number, line) in (1..).zip(self.require(path)?.lines()) {
            let line = requirements::without_comment(line).trim();
            let names: Vec<_> = match provider {
                Provider::Apt | Provider::Apk => line.split_whitespace().collect(),
                _ => [line].into_iter().filter(|line| !line.is_empty()).collect(),
            };
            for name in names {
                let added = self.listing.add_name(provider, name);
                added.context(|| format!("line {number}"))?;
            }
        }
        Ok(())
    }

    /// Gives the name of its copy, which includes copies in turn.
    fn requirements(&mut self, path: &Path) -> Result<String> {
        let text = self.require(path)?;
        let real = path.canonicalize()?;
        if self.open.contains(&real) {
            return Err(Error::new("it includes itself"));
        }
        self.open.push(real);
        let name = format!("requirements-{}.txt", self.listing.stamps.len());
        let (mut copy, mut lines) = (String::new(), 0);
        for (number, line) in requirements::lines(&text) {
            let line = match requirements::classify(&line) {
                Line::Plain => line,
                Line::Local => return Err(local(&line)).context(|| format!("line {number}")),
                Line::Include { option, file } => {
                    let included = self.requirements(&path.with_file_name("").join(&file));
                    let included = included.context(|| format!("line {number}: {file}"))?;
                    format!("{option} {included}")
                }
            };
            // On its own line, so that pip's messages give the right number.
            copy += &"\n".repeat(number - 1 - lines);
            copy.extend([&line, "\n"]);
            lines = number;
        }
        self.open.pop();
        self.listing.files.insert(name.clone(), copy);
        Ok(name)
    }

    fn package_json(&mut self, path: &Path) -> Result<()> {
        let mut manifest: serde_json::Map<String, Value> =
            serde_json::from_str(&self.require(path)?)?;
        if manifest.contains_key("workspaces") {
            return Err(local("workspaces"));
        }
        let lists = manifest.iter();
        let lists = lists.filter(|(key, _)| key.to_lowercase().ends_with("dependencies"));
        for (name, source) in lists.filter_map(|(_, list)| list.as_object()).flatten() {
            if let Some(source) = source.as_str().filter(|source| is_local(source)) {
                return Err(local(&format!("{name}: {source}")));
            }
        }
        // They would run in a folder that has none of the project's files.
        manifest.remove("scripts");
        self.set_once("package.json", Value::from(manifest).to_string())?;
        for name in ["npm-shrinkwrap.json", "package-lock.json"] {
            if let Some(lock) = self.beside(path, name)? {
                let lock: Value =
                    serde_json::from_str(&lock).context(|| format!("cannot read {name}"))?;
                return self.set_once("package-lock.json", lock.to_string());
            }
        }
        let foreign = ["yarn.lock", "pnpm-lock.yaml", "bun.lock"].into_iter();
        for name in foreign.filter(|name| path.with_file_name(name).exists()) {
            ui::notice(format_args!("npm does not follow the versions in {name}"));
        }
        Ok(())
    }

    fn gemfile(&mut self, path: &Path) -> Result<()> {
        let text = self.require(path)?;
        for (number, line) in (1..).zip(text.lines()) {
            let line = requirements::without_comment(line).trim();
            let starts = ["gemspec", "eval_gemfile", "path "];
            if starts.iter().any(|start| line.starts_with(start))
                || [" path:", ":path "].iter().any(|key| line.contains(key))
            {
                return Err(local(line)).context(|| format!("line {number}"));
            }
        }
        let lock = match path.file_name().unwrap_or_default().to_string_lossy() {
            name if name == "gems.rb" => "gems.locked".into(),
            name => format!("{name}.lock"),
        };
        let version = text.contains(".ruby-version").then_some(".ruby-version");
        self.set_once("Gemfile", text.trim_end().to_owned() + "\n")?;
        let version = version.map(|name| (name, name));
        for (name, known_as) in [(&*lock, "Gemfile.lock")].into_iter().chain(version) {
            if let Some(text) = self.beside(path, name)? {
                self.set_once(known_as, text)?;
            }
        }
        Ok(())
    }
}

fn is_lockfile(name: &str) -> bool {
    let endings = [
        ".lock",
        ".locked",
        "-lock.json",
        "-lock.yaml",
        "-shrinkwrap.json",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
}
