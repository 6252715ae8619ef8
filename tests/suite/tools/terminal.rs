//! A user at a terminal, who answers a question.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::Outcome;

/// Runs `command` with a terminal as stdin and stderr, typing the next of `answers` at each
/// question. The outcome's `stderr` is the screen. Every answer has to be asked for.
pub fn converse(mut command: Command, answers: &[&str]) -> Outcome {
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&keyboard)
        .and_then(|()| unlockpt(&keyboard))
        .unwrap();
    let name = ptsname(&keyboard, []).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal = rustix::fs::open(&name, flags, rustix::fs::Mode::empty()).unwrap();
    command
        .stdin(terminal.try_clone().unwrap())
        .stderr(terminal)
        .stdout(Stdio::piped());
    let child = command.spawn().unwrap();
    let shown = format!("{command:?}");
    drop(command);

    let (mut keyboard, mut screen, mut buffer) = (File::from(keyboard), Vec::new(), [0; 1]);
    let mut answers = answers.iter();
    // Reading fails once the last process has closed the terminal.
    while let Ok(1) = keyboard.read(&mut buffer) {
        screen.extend(buffer);
        if screen.ends_with(b"[y/N] ") {
            let answer = answers.next();
            let answer = answer.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&screen)));
            keyboard.write_all(answer.as_bytes()).unwrap();
        }
    }
    let output = child.wait_with_output().unwrap();
    let outcome = Outcome {
        command: shown,
        status: output.status,
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(screen).unwrap(),
    };
    assert_eq!(answers.next(), None, "{outcome:#?}");
    outcome
}
