//! Talking to a command while it runs, through pipes or a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;

use super::Fixture;

/// Long enough for an emulated machine. A test that passes never waits for it.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Some(found) => return found,
            None => assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}"),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The command is killed when this is dropped.
pub struct Session {
    child: Child,
    input: Option<File>,
    /// Both stdout and stderr.
    output: File,
    screen: Vec<u8>,
    /// How much of `screen` earlier expectations have used up.
    read: usize,
}

impl Session {
    pub fn piped(mut command: Command) -> Self {
        let ((stdin, input), (output, stdout)) =
            (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        command
            .stdin(stdin)
            .stderr(stdout.try_clone().unwrap())
            .stdout(stdout);
        Self::start(command, input.into(), output.into())
    }

    /// Runs `command` as the leader of a session on a new terminal.
    pub fn on_terminal(fixture: &Fixture, command: &Command) -> Self {
        let keyboard =
            rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)
                .unwrap();
        rustix::pty::unlockpt(&keyboard).unwrap();
        let name = rustix::pty::ptsname(&keyboard, []).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = File::from(rustix::fs::open(&name, flags, Mode::empty()).unwrap());
        fixture.own(name.to_str().unwrap().as_ref());

        let mut leader = fixture.after("lead-session", command);
        if command.get_envs().all(|(name, _)| name != "TERM") {
            leader.env("TERM", "xterm");
        }
        leader
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal.try_clone().unwrap())
            .stderr(terminal);
        let session = Self::start(leader, keyboard.try_clone().unwrap(), keyboard);
        session.resize(24, 80);
        session
    }

    /// An interactive bash on a new terminal, at its prompt, which is `READY> `.
    pub fn shell(fixture: &Fixture) -> Self {
        let mut bash = fixture.command("bash");
        bash.args(["--norc", "--noprofile", "--noediting", "-i"])
            .env("PS1", "READY> ");
        let mut session = Self::on_terminal(fixture, &bash);
        session.expect("READY> ");
        session
    }

    fn start(mut command: Command, input: OwnedFd, output: OwnedFd) -> Self {
        let child = command.spawn().unwrap();
        Self {
            child,
            input: Some(input.into()),
            output: output.into(),
            screen: Vec::new(),
            read: 0,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.input
            .as_ref()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
        self
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        rustix::termios::tcsetwinsize(&self.output, size).unwrap();
    }

    /// Reads on until `text` appears, and gives what came before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        loop {
            let unread = &self.screen[self.read..];
            if let Some(at) = unread
                .windows(text.len())
                .position(|window| window == text.as_bytes())
            {
                let before = String::from_utf8_lossy(&unread[..at]).into_owned();
                self.read += at + text.len();
                return before;
            }
            assert!(self.read_more(), "no {text:?} in {:?}", self.screen());
        }
    }

    /// Reads to the end, and gives the status with what was not yet expected.
    #[track_caller]
    pub fn finish(mut self) -> (ExitStatus, String) {
        while self.read_more() {}
        let status = eventually("the command ends", || self.child.try_wait().unwrap());
        (
            status,
            String::from_utf8_lossy(&self.screen[self.read..]).into(),
        )
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen).into()
    }

    /// False at the end. A terminal's end is an error.
    #[track_caller]
    fn read_more(&mut self) -> bool {
        let mut polled = [PollFd::new(&self.output, PollFlags::IN)];
        let ready = rustix::event::poll(&mut polled, Some(&PATIENCE.try_into().unwrap())).unwrap();
        assert!(ready > 0, "nothing came after {:?}", self.screen());
        let mut buffer = [0; 4096];
        let count = self.output.read(&mut buffer).unwrap_or(0);
        self.screen.extend(&buffer[..count]);
        count > 0
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // It has usually ended by now.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
