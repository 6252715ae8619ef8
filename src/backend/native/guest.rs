//! Running a command in a sandbox that a [`Keeper`](super::Keeper) holds.
//!
//! A *stand-in* joins its namespaces and plays init's part for this one command.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::CWD;
use rustix::io::{Errno, Result};
use rustix::mount::{MountAttrFlags, MoveMountFlags};
use rustix::process::{DumpableBehavior, Pid, WaitOptions};
use rustix::thread::UnshareFlags;

use super::wire::Channel;
use super::{Launch, family, mounting};
use crate::sys::signal::{self, Set};
use crate::sys::{self, process};

/// In the order of the keys. Landlock's ruleset follows them, if there is one.
pub const NAMESPACES: [&std::ffi::CStr; 7] = [
    c"ns/user",
    c"ns/pid",
    c"ns/mnt",
    c"ns/net",
    c"ns/ipc",
    c"ns/uts",
    c"ns/cgroup",
];

#[derive(Clone, Copy)]
pub struct Guest<'a> {
    pub keys: &'a [OwnedFd],
    /// A service has a session of its own, hears no signal of boks's, and may leave a daemon.
    pub is_service: bool,
}

impl<'a> Guest<'a> {
    pub fn ruleset(self) -> Option<BorrowedFd<'a>> {
        self.keys.get(NAMESPACES.len()).map(AsFd::as_fd)
    }

    /// Starts `stand_in` as this process's child. Another process enters the namespaces for that,
    /// since there is no way back, and one with threads may not.
    pub fn start(self, stand_in: impl FnOnce() -> u8) -> Result<Pid> {
        let (answers, ushers_end) = Channel::pair()?;
        let usher = process::fork_into(UnshareFlags::empty(), || {
            let started = self.join(0..2).and_then(|()| {
                // It holds the caller's environment and descriptors, and is about to be seen.
                rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
                process::fork_sibling(stand_in)
            });
            let answer = started.map(Pid::as_raw_pid).map_err(Errno::raw_os_error);
            ushers_end.send(answer).is_err().into()
        })?;
        drop(ushers_end);
        let answer = answers.receive::<std::result::Result<i32, i32>>();
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(usher), WaitOptions::empty()))?;
        let pid = answer?
            .ok_or(Errno::CHILD)?
            .0
            .map_err(Errno::from_raw_os_error)?;
        Pid::from_raw(pid).ok_or(Errno::SRCH)
    }

    fn join(self, kinds: std::ops::Range<usize>) -> Result<()> {
        let mut keys = self.keys.get(kinds).ok_or(Errno::BADF)?.iter();
        keys.try_for_each(|key| rustix::thread::move_into_link_name_space(key.as_fd(), None))
    }

    /// In the stand-in. A host's file can be bound only from a mount namespace of one's own.
    pub fn reach_host_files(self, launch: &Launch) -> Result<()> {
        match launch.reopens.is_empty() && launch.console.is_none() {
            true => Ok(()),
            false => process::unshare(UnshareFlags::NEWNS),
        }
    }

    /// In the stand-in, after which it sees what the sandbox does.
    pub fn move_in(self, launch: &Launch) -> Result<()> {
        let console = launch
            .console
            .as_deref()
            .map(mounting::clone_host_tree)
            .transpose()?;
        self.join(2..NAMESPACES.len())?;
        if let Some(console) = console {
            // For this command alone.
            process::unshare(UnshareFlags::NEWNS)?;
            sys::mount::restrict(console.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY)?;
            let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
            rustix::mount::move_mount(console, c"", CWD, c"/dev/console", flags)?;
        }
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
    }

    /// In the stand-in: kills what the command left, which might keep the caller's terminal.
    pub fn clear_up(self, has_succeeded: bool) -> Result<()> {
        // While the sandbox is being stopped, all get their time to finish.
        if self.is_service && (has_succeeded || signal::is_pending(Set::only(libc::SIGTERM))) {
            return Ok(());
        }
        let mut options = WaitOptions::NOHANG;
        loop {
            match rustix::process::wait(options) {
                Err(Errno::CHILD) => return Ok(()),
                waited => drop(waited?),
            }
            family::for_each_descendant(|pid| _ = signal::send(pid, libc::SIGKILL))?;
            options = WaitOptions::empty();
        }
    }
}
