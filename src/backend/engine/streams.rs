//! The caller's standard streams, as an engine's client gets them.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::FileType;

use crate::backend::Role;
use crate::sys::inherited;

/// How long a tool that ignores SIGPIPE may go on writing to a reader that has left.
const GRACE: Duration = Duration::from_secs(1);

/// The engine does not pass on that the reader has left, so the output goes through boks.
/// Tells whether that happened.
pub fn relay(mut output: ChildStdout, kill: impl Fn(&str) + Sync) -> io::Result<bool> {
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut buffer, mut broken) = (vec![0; 64 << 10], None::<Instant>);
    std::thread::scope(|scope| {
        while let count @ 1.. = output.read(&mut buffer)? {
            let signal = match broken {
                None if write_patiently(&mut stdout, &buffer[..count]).is_ok() => continue,
                None => "PIPE",
                Some(since) if since.elapsed() > GRACE => "KILL",
                Some(_) => continue,
            };
            broken = Some(Instant::now());
            // It waits for the output to drain, and fails if the container has ended anyway.
            let kill = &kill;
            scope.spawn(move || kill(signal));
        }
        Ok(broken.is_some())
    })
}

/// Tells whether the client has to stay in boks's process group, to read the terminal.
pub fn connect(command: &mut Command, role: Role) -> io::Result<bool> {
    let mut reads_terminal = false;
    if let Role::Step { output } = role {
        command.stdout(output.try_clone_to_owned()?);
        command.stderr(output.try_clone_to_owned()?);
    } else {
        let is_ours = |group| group == rustix::process::getpgrp();
        reads_terminal = rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(is_ours);
        // The client reads whether or not the tool does, which would stop a background job.
        if reads_terminal || !io::stdin().is_terminal() {
            command.arg("--interactive").stdin(Stdio::inherit());
        }
        // A terminal merges the two outputs and changes line ends, so all have to be one already.
        if reads_terminal && io::stdout().is_terminal() && io::stderr().is_terminal() {
            command.arg("--tty");
        } else if is_pipe(1) {
            command.stdout(Stdio::piped());
        }
    }
    if !reads_terminal {
        command.process_group(0);
    }
    Ok(reads_terminal)
}

pub fn is_pipe(fd: RawFd) -> bool {
    let kind = rustix::fs::fstat(inherited(fd)).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

/// Node.js leaves the pipes that it shares non-blocking.
fn write_patiently(file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                rustix::io::retry_on_intr(|| {
                    poll(&mut [PollFd::new(&*file, PollFlags::OUT)], None)
                })?;
            }
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}
