//! Turns a plan's mounts into rights on the host's paths.
//!
//! A right on a folder reaches all below it. So where a folder holds something masked, its entries
//! get the right one by one, which is sound only while the tool cannot change that folder.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Bound;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::backend::locate;
use crate::error::{Context, Error, Result};
use crate::plan::{Access, Content, Mask, Plan};
use crate::symlinks::{self, under};
use crate::sys::landlock::{
    CHANGE_FOLDER, EXECUTE, MAKE_DEVICE, READ_DIR, READ_FILE, REFER, RESOLVE_UNIX, Ruleset,
    WRITE_FILE,
};
use crate::sys::{OPEN_PLACE, inherited};

const READ: u64 = READ_FILE | READ_DIR;
const WRITE: u64 = READ | WRITE_FILE | CHANGE_FOLDER | REFER;
const ON_FILES: u64 = EXECUTE | READ_FILE | WRITE_FILE | RESOLVE_UNIX;
/// Truncation is left to the filter, which can refuse it on older kernels too.
pub const HANDLED: u64 = WRITE | EXECUTE | MAKE_DEVICE;

/// What runtimes size themselves by. The rest of `/proc` tells of other processes.
const MACHINE_FACTS: [&str; 7] = [
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
];

/// `own` is the folder that stands in for the sandbox's private ones.
pub fn grant(ruleset: &Ruleset, plan: &Plan, own: &Path) -> Result<()> {
    let rules = Rules {
        ruleset,
        hidden: hidden(plan),
    };
    // An image's program must not come to run on the host's loader or interpreters.
    let run = match plan.root.tree() {
        Some(image) => rules.allow(image, READ | EXECUTE).map(|()| 0)?,
        None => EXECUTE,
    };
    rules.allow(own, WRITE | run | RESOLVE_UNIX)?;
    for (target, mount) in plan.mounts.iter() {
        match &mount.content {
            Content::Host { path, access, .. } => {
                let rights = match access {
                    Access::Read => READ | run,
                    Access::Write => check_whole(plan, target).map(|()| WRITE | run)?,
                    Access::Connect => RESOLVE_UNIX,
                    Access::Device => READ_FILE | WRITE_FILE,
                };
                rules.allow(path, rights)?;
            }
            // The accounts and the resolver cannot be replaced, so the host's own serve.
            Content::File(_) if target.parent() == Some(Path::new("/etc")) => {
                let route = symlinks::follow(target).ok();
                route.map_or(Ok(()), |route| rules.allow(&route.end, READ))?;
            }
            Content::Proc { .. } => {
                let mut facts = MACHINE_FACTS.iter();
                facts.try_for_each(|fact| rules.allow(fact.as_ref(), READ))?;
            }
            Content::Cgroup => rules.allow(target, READ)?,
            Content::Outbox { folder, .. } => {
                let folder = folder.display();
                return Err(Error::new(format!(
                    "the landlock backend cannot grant a new file in {folder} alone"
                ))
                .hint(format!("create it first, or add --mount {folder}:rw")));
            }
            _ => {}
        }
    }
    let streams = (0..3).chain(plan.descriptors.iter().copied());
    streams
        .map(inherited)
        .try_for_each(|fd| grant_stream(ruleset, fd))
}

/// In the tool's process, whose folder in `/proc` does not exist before.
pub fn grant_own_process(ruleset: &Ruleset) -> rustix::io::Result<()> {
    let own = rustix::fs::open(c"/proc/self", OPEN_PLACE, Mode::empty())?;
    ruleset.allow(own.as_fd(), READ)
}

/// `/dev/stdin` and its kin open the stream anew.
fn grant_stream(ruleset: &Ruleset, fd: BorrowedFd) -> Result<()> {
    let allow = || {
        let rights = match rustix::fs::fcntl_getfl(fd)? & OFlags::ACCMODE {
            _ if FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode).is_dir() => {
                return Err(Errno::ISDIR);
            }
            OFlags::RDONLY => READ_FILE,
            OFlags::WRONLY => WRITE_FILE,
            _ => READ_FILE | WRITE_FILE,
        };
        match ruleset.allow(fd, rights) {
            // Pipes and sockets have no path, and Landlock leaves them alone.
            Err(Errno::BADFD) => Ok(()),
            allowed => allowed,
        }
    };
    allow().context(|| "cannot pass a descriptor to the tool")
}

/// The host paths that some mount would show, were they not covered.
fn hidden(plan: &Plan) -> BTreeSet<PathBuf> {
    let covers = plan.mounts.iter().filter(|(_, mount)| {
        matches!(mount.content, Content::Folder | Content::Mask(_))
            && !mount.content.is_transparent()
    });
    let host_path = |(target, _): (&Path, _)| {
        plan.mounts.covering(target.parent()?)?;
        let folder = locate::source(plan, target.parent()?)?;
        Some(under(&folder, target.file_name()?.as_ref()))
    };
    covers.filter_map(host_path).collect()
}

/// Refuses to grant writing in a folder of which a part must stay as it is.
fn check_whole(plan: &Plan, folder: &Path) -> Result<()> {
    let mut parts = plan.mounts.within(folder);
    let Some((part, mount)) = parts.find(|(_, mount)| {
        !matches!(
            mount.content,
            Content::Mask(Mask::Pinned)
                | Content::Host {
                    access: Access::Write,
                    ..
                }
        )
    }) else {
        return Ok(());
    };
    Err(Error::new(format!(
        "the landlock backend cannot make {} writable and still protect {} ({})",
        folder.display(),
        part.display(),
        mount.purpose
    ))
    .hint("run with --cap ro, and give the tool a folder for its output with --mount FOLDER:rw"))
}

struct Rules<'a> {
    ruleset: &'a Ruleset,
    hidden: BTreeSet<PathBuf>,
}

impl Rules<'_> {
    /// Grants `rights` on `path`, even if that is hidden, but not on what is hidden below it.
    fn allow(&self, path: &Path, rights: u64) -> Result<()> {
        let cannot = || format!("cannot grant access to {}", path.display());
        let mut after = self
            .hidden
            .range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        let Some(hidden) = after.next().filter(|hidden| hidden.starts_with(path)) else {
            return self.add(path, rights).context(cannot);
        };
        if rights & WRITE_FILE != 0 {
            let cause = format!("it holds {}, which is protected", hidden.display());
            return Err(Error::new(cause)).context(cannot);
        }
        self.add(path, READ_DIR).context(cannot)?;
        for entry in fs::read_dir(path).context(cannot)? {
            let path = entry.context(cannot)?.path();
            if !self.hidden.contains(&path) {
                self.allow(&path, rights)?;
            }
        }
        Ok(())
    }

    fn add(&self, path: &Path, rights: u64) -> rustix::io::Result<()> {
        let flags = OPEN_PLACE | OFlags::NOFOLLOW;
        let place = match rustix::fs::openat(CWD, path, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(()),
            place => place?,
        };
        match FileType::from_raw_mode(rustix::fs::fstat(&place)?.st_mode) {
            FileType::Directory => self.ruleset.allow(place.as_fd(), rights),
            // What it leads to has rights of its own, or none.
            FileType::Symlink => Ok(()),
            _ => self.ruleset.allow(place.as_fd(), rights & ON_FILES),
        }
    }
}
