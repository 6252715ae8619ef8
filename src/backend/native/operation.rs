//! The steps that init takes to build the root.
//!
//! All that we make ourselves lives in one tmpfs, the staging area. The new root is put together
//! at [`NEW_ROOT`] in it. No path here follows a symlink, so an image cannot steer a mount.

use std::ffi::{CStr, CString, OsStr};
use std::path::{Path, PathBuf};

use rustix::mount::MountAttrFlags;

use super::launch::c_string;
use crate::error::Result;
use crate::plan::{Access, Kind};
use crate::symlinks::under;
use crate::sys::landlock;

pub const NEW_ROOT: &CStr = c"root";
pub const LISTABLE: u32 = 0o755;

/// Paths other than a host source are relative to the staging area.
#[derive(Debug)]
pub enum Operation {
    Folder {
        path: CString,
        mode: u32,
    },
    File {
        path: CString,
        mode: u32,
        content: Vec<u8>,
    },
    Link {
        path: CString,
        target: CString,
    },
    Mount {
        source: Source,
        target: CString,
        attributes: MountAttrFlags,
        /// What Landlock allows there.
        rights: u64,
        /// A mask has nothing to do if its target has gone.
        optional: bool,
    },
}

#[derive(Debug)]
pub enum Source {
    Host(CString),
    Staged(CString),
    /// What is at the target already.
    Itself,
    /// Of the staging area's `image` and `changes`.
    Overlay,
    /// Hiding init hides whatever else the tool could not trace.
    Proc {
        hides_init: bool,
    },
    Pts,
    Cgroup,
}

pub fn new_root() -> &'static Path {
    use std::os::unix::ffi::OsStrExt;

    Path::new(OsStr::from_bytes(NEW_ROOT.to_bytes()))
}

/// The operations so far.
pub struct Script {
    operations: Vec<Operation>,
    /// How many names in the staging area are taken.
    staged: usize,
    cwd: Option<PathBuf>,
}

impl Script {
    pub fn new() -> Self {
        let mut operations = Vec::with_capacity(96);
        operations.push(Operation::Folder {
            path: NEW_ROOT.into(),
            mode: LISTABLE,
        });
        Self {
            operations,
            staged: 0,
            cwd: std::env::current_dir().ok(),
        }
    }

    pub fn push(&mut self, operation: Operation) {
        self.operations.push(operation);
    }

    pub fn finish(self) -> Vec<Operation> {
        self.operations
    }

    pub fn stage_host_folder(&mut self, folder: &Path, name: PathBuf) -> Result<PathBuf> {
        self.make(&name, Kind::Folder)?;
        let (source, target) = (self.host(folder)?, c_string(&name)?);
        let attributes = MountAttrFlags::empty();
        self.operations.push(Operation::Mount {
            source,
            target,
            attributes,
            rights: 0,
            optional: false,
        });
        Ok(name)
    }

    pub fn mount(
        &mut self,
        source: Source,
        target: &Path,
        access: Access,
        optional: bool,
    ) -> Result<()> {
        let mut attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
        attributes.set(MountAttrFlags::MOUNT_ATTR_RDONLY, access != Access::Write);
        let has_devices = access == Access::Device || matches!(source, Source::Pts);
        attributes.set(MountAttrFlags::MOUNT_ATTR_NODEV, !has_devices);
        let mut rights = match access {
            Access::Read => 0,
            Access::Write | Access::Device => landlock::WRITE_FILE,
            Access::Connect => landlock::RESOLVE_UNIX,
        };
        // What is not below the root, such as boks's own binary, cannot be executed.
        if target.parent().is_none() {
            rights |= landlock::EXECUTE | landlock::REFER;
        }
        let target = c_string(under(new_root(), target))?;
        self.operations.push(Operation::Mount {
            source,
            target,
            attributes,
            rights,
            optional,
        });
        Ok(())
    }

    /// The work directory can be reached even where the caller may not search a folder above it.
    pub fn host(&self, path: &Path) -> Result<Source> {
        let is_cwd = self.cwd.as_deref() == Some(path);
        Ok(Source::Host(if is_cwd {
            c".".into()
        } else {
            c_string(path)?
        }))
    }

    pub fn make(&mut self, path: &Path, kind: Kind) -> Result<()> {
        let path = c_string(path)?;
        self.operations.push(match kind {
            Kind::Folder => Operation::Folder {
                path,
                mode: LISTABLE,
            },
            Kind::File => Operation::File {
                path,
                mode: 0o644,
                content: Vec::new(),
            },
        });
        Ok(())
    }

    pub fn stage_folder(&mut self, mode: u32) -> Result<PathBuf> {
        let path = self.staged_name();
        self.operations.push(Operation::Folder {
            path: c_string(&path)?,
            mode,
        });
        Ok(path)
    }

    pub fn staged_name(&mut self) -> PathBuf {
        self.staged += 1;
        self.staged.to_string().into()
    }
}
