//! Finding a process's descendants through the sandbox's `/proc`, without allocating.

use std::mem::MaybeUninit;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Result;
use rustix::path::DecInt;

/// Calls `visit` for each descendant of this process, which has to be init or a subreaper.
pub fn for_each_descendant(mut visit: impl FnMut(libc::pid_t)) -> Result<()> {
    let processes = rustix::fs::open(c"/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let parent_of = |pid: libc::pid_t| {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let folder = rustix::fs::openat(&processes, DecInt::new(pid), flags, Mode::empty()).ok()?;
        let file = rustix::fs::openat(folder, c"stat", flags, Mode::empty()).ok()?;
        let mut line = [0; 128];
        let length = rustix::io::read(file, &mut line).ok()?;
        // The name comes in parentheses, and may hold any of its own.
        let after_name = line[..length].rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name)
            .ok()?
            .split(' ')
            .nth(2)?
            .parse()
            .ok()
    };
    let own = rustix::process::getpid().as_raw_pid();
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(&processes, &mut buffer);
    while let Some(entry) = entries.next() {
        let pid = entry?
            .file_name()
            .to_str()
            .ok()
            .and_then(|name| name.parse().ok());
        let mut ancestors = std::iter::successors(pid, |&pid| parent_of(pid)).skip(1);
        if let Some(pid) =
            pid.filter(|&pid| pid != own && (own == 1 || ancestors.any(|ancestor| ancestor == own)))
        {
            visit(pid);
        }
    }
    Ok(())
}
