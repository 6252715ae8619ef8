//! Finding the files that an instruction names, in the context or in another stage.
//!
//! Symlinks are resolved as if the source were `/`. A running tool may change the context at any
//! time, so what was resolved is then opened from descriptors, through no symlink at all.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

use super::Request;
use super::fingerprint::Version;
use super::ignore::{Pattern, Rules, Verdict, WILDCARDS};
use super::state::{Snapshot, clean};
use crate::build::Builder;
use crate::config::file::read_inside;
use crate::error::{Context, Error, Result};
use crate::image::MOUNT_FILES;
use crate::image::limits::MAX_DEPTH;
use crate::memo::Stamp;
use crate::store::Key;
use crate::{policy, symlinks};

pub struct Source {
    pub root: PathBuf,
    pub nature: Nature,
    /// For messages.
    name: String,
    handle: OwnedFd,
    rules: Rules,
    is_secret: Box<dyn Fn(&Path) -> bool>,
    /// What the secrets at the top lead to, where they are symlinks.
    linked_secrets: Vec<PathBuf>,
}

pub enum Nature {
    Context { store: PathBuf },
    Image(Key),
    Archive,
}

/// A file, or a folder with all that is in it.
pub struct Selection {
    /// The last name of the path that was asked for.
    pub name: OsString,
    /// The file or folder itself comes first, and each folder before what is in it.
    pub items: Vec<Item>,
}

pub struct Item {
    /// From the source's root, and free of symlinks.
    pub path: PathBuf,
    /// How far it is below the first item.
    pub depth: usize,
    pub mode: u32,
    pub form: Form,
}

pub enum Form {
    Folder,
    File(Version),
    Symlink(PathBuf),
}

/// Why a path gives nothing.
#[derive(Clone, Copy)]
enum Absence {
    Missing,
    Outside,
    Ignored,
    Secret,
}

struct Walk {
    began: SystemTime,
    items: Vec<Item>,
    linked_secrets: Vec<PathBuf>,
}

impl Source {
    pub fn context(request: &Request, builder: &Builder) -> Result<Self> {
        let (root, store) = (request.context, builder.store.root().to_owned());
        let is_secret = policy::step::secret_test(root, builder.protection, builder.dirs);
        let mut source = Self {
            rules: rules(request)?,
            is_secret: Box::new(is_secret),
            ..Self::open(root, Nature::Context { store }, "the context")?
        };
        let paths = names(source.handle.as_fd())?.into_iter().map(PathBuf::from);
        let secrets = paths.filter(|path| (source.is_secret)(&root.join(path)));
        source.linked_secrets = secrets
            .filter_map(|path| source.linked_from(&path))
            .collect();
        Ok(source)
    }

    pub fn image(files: &Snapshot, name: &str) -> Result<Self> {
        Self::open(&files.root, Nature::Image(files.key().clone()), name)
    }

    pub fn open(root: &Path, nature: Nature, name: &str) -> Result<Self> {
        let handle = File::open(root).context(|| format!("cannot open {}", root.display()))?;
        Ok(Self {
            root: root.into(),
            nature,
            name: name.into(),
            handle: handle.into(),
            rules: Rules::default(),
            is_secret: Box::new(|_| false),
            linked_secrets: Vec::new(),
        })
    }

    /// What is at `path`, which has to be something.
    pub fn named(&self, path: &str) -> Result<Selection> {
        let found = self.take(&self.inside(path)?);
        let found = found.context(|| format!("cannot read {path}"))?;
        found.map_err(|absence| self.explain(path, absence))
    }

    /// The same, but wildcards may match any number of things.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Selection>> {
        if !pattern.contains(WILDCARDS) {
            return Ok(vec![self.named(pattern)?]);
        }
        let mut paths = vec![PathBuf::new()];
        for part in &self.inside(pattern)? {
            let part = Pattern::new(&part.to_string_lossy())?;
            for folder in std::mem::take(&mut paths) {
                let names = self.names_in(&folder);
                let mut names = names.context(|| format!("cannot read {}", folder.display()))?;
                names.retain(|name| part.matches(name.as_bytes()));
                paths.extend(names.iter().map(|name| folder.join(name)));
            }
        }
        let take = |path: &PathBuf| {
            let found = self
                .take(path)
                .context(|| format!("cannot read {}", path.display()));
            match found {
                Ok(Err(outside @ Absence::Outside)) => {
                    Some(Err(self.explain(&path.to_string_lossy(), outside)))
                }
                found => found.map(Result::ok).transpose(),
            }
        };
        paths.iter().filter_map(take).collect()
    }

    /// Opens what is at an item's path.
    pub fn open_path(&self, path: &Path) -> Result<File> {
        let mut opened = None::<OwnedFd>;
        for name in path {
            opened = Some(open(opened.as_ref().unwrap_or(&self.handle).as_fd(), name)?);
        }
        Ok(opened.map_or_else(|| self.handle.try_clone(), Ok)?.into())
    }

    fn inside(&self, path: &str) -> Result<PathBuf> {
        match (clean(path.as_ref()), &self.nature) {
            ((_, true), Nature::Context { .. }) => Err(Error::new(format!(
                "{path} is outside the context, {}",
                self.root.display()
            ))
            .hint("set build_context to a folder that has it")),
            ((path, _), _) => Ok(relative(&path).into()),
        }
    }

    fn explain(&self, path: &str, absence: Absence) -> Error {
        let name = &self.name;
        match absence {
            Absence::Missing => Error::new(format!("{name} has no {path}")),
            Absence::Outside => Error::new(format!(
                "{path} is a symlink to something that is not in {name}"
            )),
            Absence::Ignored => Error::new(format!("{path} is left out by .dockerignore")),
            Absence::Secret => Error::new(format!("{path} is protected, and no image may hold it"))
                .hint("leave it out: a workspace sees the project's files when it runs"),
        }
    }

    /// Where `path` leads, unless that or the way there is hidden.
    fn resolve(&self, path: &Path) -> Result<Result<PathBuf, Absence>> {
        let route = symlinks::follow_in(&self.root, path)?;
        let end = relative(&route.end);
        let links = || route.links.iter().map(|(link, _)| relative(link));
        let passed = links().chain([end]).flat_map(Path::ancestors);
        let is_secret = |path: &Path| (self.is_secret)(&self.root.join(path));
        let is_ignored = |link| self.rules.judge_from_the_top(link).is_ignored;
        Ok(if !route.exists && route.links.is_empty() {
            Err(Absence::Missing)
        } else if passed.filter(|path| *path != Path::new("")).any(is_secret)
            || self.linked_secrets.iter().any(|secret| secret == end)
        {
            Err(Absence::Secret)
        } else if links().any(is_ignored)
            || self
                .rules
                .hides_all_below(end, self.rules.judge_from_the_top(end))
        {
            Err(Absence::Ignored)
        } else if route.exists {
            Ok(end.into())
        } else {
            let mut targets = route.links.iter().map(|(_, target)| target);
            let leaves = targets.any(|target| target.is_absolute() || target.starts_with(".."));
            let is_context = matches!(self.nature, Nature::Context { .. });
            Err(if leaves && is_context {
                Absence::Outside
            } else {
                Absence::Missing
            })
        })
    }

    fn names_in(&self, folder: &Path) -> Result<Vec<OsString>> {
        match self.resolve(folder)? {
            Ok(path) if self.root.join(&path).is_dir() => names(self.open_path(&path)?.as_fd()),
            _ => Ok(Vec::new()),
        }
    }

    fn take(&self, path: &Path) -> Result<Result<Selection, Absence>> {
        let real = match self.resolve(path)? {
            Ok(real) => real,
            Err(absence) => return Ok(Err(absence)),
        };
        let mut walk = Walk {
            began: SystemTime::now(),
            items: Vec::new(),
            linked_secrets: self.linked_secrets.clone(),
        };
        let parent = self.open_path(real.parent().unwrap_or(&real))?;
        let verdict = self.rules.judge_from_the_top(&real);
        self.visit(parent.as_fd(), real, 0, verdict, &mut walk)?;
        let Walk {
            mut items,
            linked_secrets,
            ..
        } = walk;
        items.retain(|item| !linked_secrets.contains(&item.path));
        let name = path.file_name().unwrap_or_default().into();
        Ok(match items.first().map(|item| &item.form) {
            Some(Form::Folder | Form::File(_)) => Ok(Selection { name, items }),
            _ if verdict.is_ignored => Err(Absence::Ignored),
            _ => Err(Absence::Missing),
        })
    }

    /// Adds what is at `path`, in the folder `parent`. Sockets, FIFOs and devices are passed over.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the field types differ between platforms"
    )]
    fn visit(
        &self,
        parent: BorrowedFd,
        path: PathBuf,
        depth: usize,
        verdict: Verdict,
        walk: &mut Walk,
    ) -> Result<()> {
        let name = path.file_name().unwrap_or(".".as_ref());
        let at = || self.root.join(&path).display().to_string();
        let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).context(at)?;
        let mode = stat.st_mode as u32 & 0o7777;
        let form = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory if depth == MAX_DEPTH => {
                return Err(Error::new(format!(
                    "folders nest past the limit of {MAX_DEPTH}"
                )));
            }
            FileType::Directory => {
                let folder = open(parent, name).context(at)?;
                let (start, form) = (walk.items.len(), Form::Folder);
                walk.items.push(Item {
                    path: path.clone(),
                    depth,
                    mode,
                    form,
                });
                self.visit_all(folder.as_fd(), &path, depth + 1, verdict, walk)?;
                if verdict.is_ignored && walk.items.len() == start + 1 {
                    walk.items.pop();
                }
                return Ok(());
            }
            _ if verdict.is_ignored => return Ok(()),
            FileType::RegularFile
                if stat.st_size == 0 && depth > 0 && self.is_mount_point(&path) =>
            {
                return Ok(());
            }
            FileType::RegularFile => Form::File(Version::new(Stamp::of(&stat), walk.began)),
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(parent, name, Vec::new()).context(at)?;
                Form::Symlink(OsString::from_vec(target.into_bytes()).into())
            }
            _ => return Ok(()),
        };
        walk.items.push(Item {
            path,
            depth,
            mode,
            form,
        });
        Ok(())
    }

    fn visit_all(
        &self,
        folder: BorrowedFd,
        path: &Path,
        depth: usize,
        above: Verdict,
        walk: &mut Walk,
    ) -> Result<()> {
        for name in names(folder)? {
            let path = path.join(name);
            let verdict = self.rules.judge(&path, above);
            if (self.is_secret)(&self.root.join(&path)) {
                walk.linked_secrets.extend(self.linked_from(&path));
            } else if !self.rules.hides_all_below(&path, verdict) {
                self.visit(folder, path, depth, verdict, walk)?;
            }
        }
        Ok(())
    }

    /// The file that a secret leads to is as secret, unless it is a sample.
    fn linked_from(&self, secret: &Path) -> Option<PathBuf> {
        let target = self.root.join(secret).canonicalize().ok()?;
        let is_secret = target.is_file() && !policy::is_sample(target.as_os_str());
        Some(
            target
                .strip_prefix(&self.root)
                .ok()
                .filter(|_| is_secret)?
                .into(),
        )
    }

    /// boks adds these to an image that lacks them, and they must not replace another's own.
    fn is_mount_point(&self, path: &Path) -> bool {
        matches!(self.nature, Nature::Image(_)) && MOUNT_FILES.iter().any(|file| path == *file)
    }
}

/// From the first of the files that there is.
fn rules(request: &Request) -> Result<Rules> {
    let own = request.file.with_added_extension("dockerignore");
    let shared = [".dockerignore", ".containerignore"].map(|name| request.context.join(name));
    for file in [own].iter().chain(&shared) {
        let folder = file
            .parent()
            .filter(|folder| !folder.starts_with(request.context));
        let content = read_inside(folder.unwrap_or(request.context), file);
        let rules =
            content.and_then(|found| found.map(|found| Rules::parse(&found.text)).transpose());
        if let Some(rules) = rules.context(|| format!("cannot read {}", file.display()))? {
            return Ok(rules);
        }
    }
    Ok(Rules::default())
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn open(folder: BorrowedFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    rustix::fs::openat(folder, name, OFlags::RDONLY | flags, Mode::empty())
}

/// In order.
fn names(folder: BorrowedFd) -> Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    names.sort_unstable();
    Ok(names)
}
