//! Performs the layout's operations and switches to the new root. Runs in init.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::operation::{NEW_ROOT, Operation, Source};
use super::wire::{During, Failure, Step};
use crate::sys::{self, landlock::Ruleset};

pub fn build_root(
    operations: &[Operation],
    ruleset: Option<&Ruleset>,
) -> std::result::Result<(), Failure> {
    rustix::process::umask(Mode::empty());
    let staging = stage().during(Step::Staging)?;
    for (index, operation) in operations.iter().enumerate() {
        perform(operation, staging.as_fd(), ruleset).during(Step::Mount(index))?;
    }
    switch_root(staging.as_fd()).during(Step::SwitchRoot)
}

/// Mounts the staging area over `/proc`, the one folder that every host has and no plan shows.
fn stage() -> Result<OwnedFd> {
    let staging = new_file_system(c"tmpfs", &[(c"mode", c"700")], MountAttrFlags::empty())?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    rustix::mount::move_mount(&staging, c"", CWD, c"/proc", flags)?;
    Ok(staging)
}

fn perform(operation: &Operation, staging: BorrowedFd, ruleset: Option<&Ruleset>) -> Result<()> {
    match operation {
        // Only a writable root can have something in the way, and then it serves as it is.
        Operation::Folder { path, mode } => {
            match rustix::fs::mkdirat(staging, &**path, Mode::from(*mode)) {
                Err(Errno::EXIST) => ensure_folder(staging, path),
                made => made,
            }
        }
        Operation::Link { path, target } => rustix::fs::symlinkat(&**target, staging, &**path),
        Operation::File {
            path,
            mode,
            content,
        } if content.is_empty() => {
            match rustix::fs::mknodat(
                staging,
                &**path,
                FileType::RegularFile,
                Mode::from(*mode),
                0,
            ) {
                Err(Errno::EXIST) => Ok(()),
                made => made,
            }
        }
        Operation::File {
            path,
            mode,
            content,
        } => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            write_whole(
                rustix::fs::openat(staging, &**path, flags, Mode::from(*mode))?,
                content,
            )
        }
        Operation::Mount {
            source,
            target,
            attributes,
            rights,
            optional,
        } => {
            let place = match open_plainly(staging, target) {
                Err(Errno::NOENT) if *optional => return Ok(()),
                place => place?,
            };
            let bound =
                |tree: OwnedFd| sys::mount::restrict(tree.as_fd(), *attributes).map(|()| tree);
            let tree = match source {
                Source::Host(path) => bound(clone_host_tree(path)?),
                Source::Staged(path) => bound(clone_tree(staging, path)?),
                Source::Itself => bound(clone_tree(place.as_fd(), c"")?),

                Source::Proc { hides_init } => {
                    let hidden = if *hides_init { c"ptraceable" } else { c"off" };
                    new_file_system(c"proc", &[(c"hidepid", hidden)], *attributes | NOEXEC)
                }
                Source::Pts => new_file_system(
                    c"devpts",
                    &[(c"ptmxmode", c"666"), (c"mode", c"620")],
                    *attributes | NOEXEC,
                ),
                Source::Overlay => new_file_system(c"overlay", &OVERLAY_OPTIONS, *attributes),
                Source::Cgroup => new_file_system(c"cgroup2", &[], *attributes | NOEXEC),
            }?;
            ruleset.map_or(Ok(()), |ruleset| ruleset.allow(tree.as_fd(), *rights))?;
            let flags =
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
            match rustix::mount::move_mount(tree, c"", place, c"", flags) {
                Err(Errno::NOENT) if *optional => Ok(()),
                moved => moved,
            }
        }
    }
}

/// What is created inside it next must not follow a symlink.
fn ensure_folder(staging: BorrowedFd, path: &CStr) -> Result<()> {
    let stat = rustix::fs::statat(staging, path, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?;
    FileType::from_raw_mode(stat.st_mode)
        .is_dir()
        .then_some(())
        .ok_or(Errno::NOTDIR)
}

const OVERLAY_OPTIONS: [(&CStr, &CStr); 4] = [
    (c"lowerdir", c"/proc/image"),
    (c"upperdir", c"/proc/changes/upper"),
    (c"workdir", c"/proc/changes/work"),
    (c"userxattr", c""),
];
const NOEXEC: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOEXEC;

pub fn write_whole(file: OwnedFd, content: &[u8]) -> Result<()> {
    match rustix::io::write(file, content)? {
        written if written == content.len() => Ok(()),
        _ => Err(Errno::NOSPC),
    }
}

fn new_file_system(
    name: &CStr,
    options: &[(&CStr, &CStr)],
    attributes: MountAttrFlags,
) -> Result<OwnedFd> {
    let context = rustix::mount::fsopen(name, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match value.is_empty() {
            true => rustix::mount::fsconfig_set_flag(&context, *key),
            false => rustix::mount::fsconfig_set_string(&context, *key, *value),
        }?;
    }
    rustix::mount::fsconfig_create(&context)?;
    rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

/// The plan's paths hold no symlink, so one that has appeared since is someone's trick.
pub fn clone_host_tree(path: &CStr) -> Result<OwnedFd> {
    clone_tree(open_plainly(CWD, path)?.as_fd(), c"")
}

fn clone_tree(folder: BorrowedFd, path: &CStr) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    rustix::mount::open_tree(folder, path, flags)
}

/// Opens a path without following any symlink. If it ends in one, the result is that link.
pub fn open_plainly(folder: BorrowedFd, path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match rustix::fs::openat2(
        folder,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    ) {
        // systemd's RestrictSUIDSGID= hides the call. A name at a time does the same.
        Err(Errno::NOSYS) => {
            let path = path.to_bytes();
            let start = if path.starts_with(b"/") { c"/" } else { c"." };
            let start = rustix::fs::openat(folder, start, flags, Mode::empty())?;
            let mut names = path
                .split(|&byte| byte == b'/')
                .filter(|name| !name.is_empty());
            names.try_fold(start, |at, name| {
                rustix::fs::openat(at, name, flags, Mode::empty())
            })
        }
        opened => opened,
    }
}

/// The old root ends up stacked on the new one, and takes the staging area with it when it goes.
fn switch_root(staging: BorrowedFd) -> Result<()> {
    rustix::process::fchdir(open_plainly(staging, NEW_ROOT)?)?;
    rustix::process::pivot_root(c".", c".")?;
    rustix::mount::unmount(c".", UnmountFlags::DETACH)
}
