//! `RUN --mount`. Nothing of a mount is in the step's result.

use std::fs::{self, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use super::destination::{Destination, Manner};
use super::instruction::{Mount, MountKind};
use super::source::{Selection, Source};
use super::stages::Task;
use crate::build::{hash, tree};
use crate::error::{Error, Result};
use crate::origin::Origin;
use crate::own_files;
use crate::plan::{self, Access, Content, Kind};
use crate::repo::Repository;
use crate::store::{self, CACHES};
use crate::{symlinks, ui};

/// What the sandbox mounts itself.
const TAKEN: [&str; 4] = ["/boks", "/dev", "/proc", "/sys"];

pub struct Mounts {
    wanted: Vec<(PathBuf, Filling, Access)>,
    /// The project's folder of caches, if any is wanted.
    shelf: Option<PathBuf>,
    /// All about them that can decide the result.
    pub identity: Vec<(PathBuf, bool, String)>,
}

enum Filling {
    Files(Rc<Source>, Selection),
    Cache(PathBuf),
    Nothing,
}

pub struct Mounted {
    /// Holds the copies that are bound.
    folder: PathBuf,
    /// What the image lacks, and the sandbox makes in order to mount on it.
    points: Vec<PathBuf>,
    _lock: Option<File>,
}

impl Mounts {
    pub fn find(task: &Task, mounts: &[Mount]) -> Result<Self> {
        let (mut wanted, mut identity, mut shelf) = (Vec::new(), Vec::new(), None);
        for Mount {
            kind,
            target,
            writable,
        } in mounts
        {
            let target = task
                .state
                .absolute(&task.scope.filled(target, "the target")?);
            let (filling, content) = match kind {
                MountKind::Bind { from, source: path } => {
                    let source = task.source(from.as_deref())?;
                    let path = task.scope.word(path)?;
                    let mut selection = source.named(&path)?;
                    let content =
                        source.fingerprint(&path, std::slice::from_mut(&mut selection))?;
                    (Filling::Files(source, selection), content)
                }
                MountKind::Cache { id } => {
                    let id = id.as_ref().map(|id| task.scope.word(id)).transpose()?;
                    let project = project(task);
                    let name = hash(&(&project, id.map_or(target.clone(), PathBuf::from)));
                    let caches = task.build.builder.store.root().canonicalize()?.join(CACHES);
                    let shelf = shelf.insert(caches.join(format!("dockerfile-{project}")));
                    (Filling::Cache(shelf.join(&name)), name)
                }
                MountKind::Tmpfs => (Filling::Nothing, String::new()),
            };
            identity.push((target.clone(), *writable, content));
            let access = if *writable {
                Access::Write
            } else {
                Access::Read
            };
            wanted.push((target, filling, access));
        }
        wanted.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self {
            wanted,
            shelf,
            identity,
        })
    }

    /// Adds them to `mounts`, for a step on `root` that is built in `entry`.
    pub fn prepare(&self, root: &Path, entry: &Path, mounts: &mut plan::Mounts) -> Result<Mounted> {
        let mut mounted = Mounted {
            folder: entry.join("mounts"),
            points: Vec::new(),
            _lock: self.shelf.as_deref().map(hold).transpose()?,
        };
        fs::create_dir(&mounted.folder)?;
        for (number, (target, filling, access)) in self.wanted.iter().enumerate() {
            let target = symlinks::follow_in(root, target)?.end;
            if target.parent().is_none() || TAKEN.iter().any(|taken| target.starts_with(taken)) {
                return Err(Error::new(format!(
                    "nothing can be mounted on {}",
                    target.display()
                )));
            }
            let own = PathBuf::from(number.to_string());
            let path = match filling {
                // Never the context itself, which has what is ignored and what is secret.
                Filling::Files(source, selection) => {
                    let manner = Manner {
                        is_private: *access == Access::Write,
                        ..Manner::default()
                    };
                    Destination::new(&mounted.folder).put(source, selection, &own, &manner)?;
                    mounted.folder.join(own)
                }
                Filling::Cache(folder) => {
                    fs::create_dir_all(folder)?;
                    folder.clone()
                }
                Filling::Nothing => Destination::new(&mounted.folder).folder(&own)?,
            };
            let kind = if path.is_dir() {
                Kind::Folder
            } else {
                Kind::File
            };
            match mounts.covering(&target) {
                Some((
                    outer,
                    plan::Mount {
                        content: Content::Host { path, .. },
                        ..
                    },
                )) => {
                    make_point(path, target.strip_prefix(outer)?, kind)?;
                }
                _ => {
                    let missing = target.ancestors().take_while(|path| !is_plain(root, path));
                    mounted.points.extend(missing.map(Path::to_owned));
                }
            }
            let content = Content::Host {
                path,
                kind,
                access: *access,
            };
            mounts.set(target, content, Origin::Default, "RUN --mount");
        }
        Ok(mounted)
    }
}

impl Mounted {
    /// `root` is what the step made of `before`.
    pub fn clear_away(mut self, root: &Path, before: &Path) -> Result<()> {
        for taken in TAKEN
            .map(Path::new)
            .iter()
            .filter(|taken| is_plain(root, taken))
        {
            for entry in fs::read_dir(symlinks::under(root, taken))? {
                let entry = entry?;
                let earlier = symlinks::under(before, taken).join(entry.file_name());
                if earlier.symlink_metadata().is_err() {
                    store::remove_tree(&entry.path())?;
                }
            }
        }
        self.points.sort();
        for point in self
            .points
            .iter()
            .rev()
            .filter(|point| is_plain(root, point))
        {
            let path = symlinks::under(root, point);
            if fs::metadata(&path).is_ok_and(|meta| meta.is_file() && meta.len() == 0) {
                fs::remove_file(path)?;
            } else {
                // A folder that the command put something in stays.
                let _ = fs::remove_dir(path);
            }
        }
        Ok(store::remove_tree(&self.folder)?)
    }
}

/// Whether `path` is in `root`, with no symlink on the way.
fn is_plain(root: &Path, path: &Path) -> bool {
    symlinks::follow_in(root, path).is_ok_and(|route| route.exists && route.links.is_empty())
}

/// For a mount within another, whose files are in `outer`.
fn make_point(outer: &Path, inner: &Path, kind: Kind) -> Result<()> {
    let folder = inner
        .parent()
        .filter(|_| kind == Kind::File)
        .unwrap_or(inner);
    if tree::create_folders(outer, folder)?.is_none() {
        let cause = format!("a file is in the way of the mount on {}", inner.display());
        return Err(Error::new(cause));
    }
    if outer.join(inner).symlink_metadata().is_err() {
        File::create_new(outer.join(inner))?;
    }
    Ok(())
}

/// Worktrees share their caches. Projects share neither those nor the steps that read them, or one
/// could plant code in another's image.
fn project(task: &Task) -> String {
    let context = task.build.request.context;
    let repository = Repository::find(context).map(|repository| repository.common_dir);
    hash(
        &repository
            .as_deref()
            .unwrap_or(context)
            .as_os_str()
            .as_bytes(),
    )
}

/// Keeps other builds and pruning away from the caches.
fn hold(shelf: &Path) -> Result<File> {
    loop {
        own_files::create_folder(shelf)?;
        let handle = File::open(shelf)?;
        if let Err(TryLockError::WouldBlock) = handle.try_lock() {
            ui::notice("waiting for another build that uses this project's caches");
        }
        handle.lock()?;
        // A prune may have had the lock first.
        if handle.metadata()?.nlink() > 0 {
            handle.set_modified(SystemTime::now())?;
            return Ok(handle);
        }
    }
}
