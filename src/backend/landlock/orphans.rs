//! Ends what a tool leaves running, where no pid namespace does.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

/// Makes boks the parent of each descendant whose own parent ends.
pub fn adopt() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(
        rustix::process::getpid(),
    ))?)
}

/// Each round's dead hand their own children over for the next.
pub fn end_all() -> io::Result<()> {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return Ok(()),
            Ok(None) => {}
            _ => continue,
        }
        // A child keeps its pid until it is reaped, so these cannot name a stranger.
        let children = children()?;
        for &child in &children {
            rustix::process::kill_process(child, Signal::KILL)?;
        }
        for child in children {
            rustix::process::waitpid(Some(child), WaitOptions::empty())?;
        }
    }
}

fn children() -> io::Result<Vec<Pid>> {
    let me = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        // The name before the last parenthesis is the process's own to choose.
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let fields = stat.rsplit(|&byte| byte == b')').next()?;
        let parent = fields.split(|&byte| byte == b' ').nth(2)?;
        (parent == me.as_bytes()).then_some(pid)
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(child).collect())
}
