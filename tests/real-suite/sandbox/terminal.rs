//! Real interactive programs on a terminal.

use super::{account, repository};
use crate::support::{Session, eventually};

const PROMPT: &str = "READY> ";

#[test]
fn vim_edits_suspends_resizes_and_saves() {
    let fixture = account();
    fixture.write("file", "old text\n");
    let mut shell = Session::shell(&fixture);
    shell
        .send("boks --cap rw vim -u NONE -N file\n")
        .expect("old text");
    shell.send("\x1a").expect("Stopped");
    shell.send("fg\n").expect("old text");
    shell.resize(40, 123);
    shell.expect("old text");
    shell
        .send(":call setline(1, 'columns ' . &columns)\r:wq\r")
        .expect(PROMPT);
    assert_eq!(fixture.read("file"), "columns 123\n");
}

#[test]
fn less_takes_keys_from_the_terminal_while_it_reads_a_pipe() {
    let fixture = account();
    let mut shell = Session::shell(&fixture);
    shell
        .send("seq 1000 | boks less; echo status $?\n")
        .expect("23");
    shell.send("G").expect("(END)");
    shell.send("q").expect("status 0");
}

#[test]
fn less_suspends_and_redraws() {
    let fixture = account();
    fixture.write("file", "some text\n");
    let mut shell = Session::shell(&fixture);
    shell.send("boks less file\n").expect("(END)");
    let of = |pid: &str, file| std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/{file}"));
    let child = |pid: &String| Some(of(pid, "children").ok()?.split_once(' ')?.0.to_owned());
    let family = std::iter::successors(Some(shell.pid().as_raw_pid().to_string()), child);
    let less = family.last().unwrap();
    for _ in 0..5 {
        // Natively too, less misses a signal that comes between its prompt and its next read.
        let is_asleep = || {
            of(&less, "stat")
                .unwrap()
                .contains("(less) S")
                .then_some(())
        };
        eventually("less waits for a key", is_asleep);
        shell.send("\x1a").expect("Stopped");
        shell.send("fg\n").expect("(END)");
    }
    shell.send("q").expect(PROMPT);
    shell.send("echo status $?\n").expect("status 0");
}

#[test]
fn the_hosts_pager_keeps_the_keyboard_after_a_sandboxed_git() {
    let fixture = account();
    repository(&fixture);
    let mut shell = Session::shell(&fixture);
    shell
        .send("boks git log | less; echo status $?\n")
        .expect("(END)");
    shell.send("q").expect("status 0");
}

#[test]
fn the_python_prompt_survives_ctrl_c_and_ctrl_z() {
    let fixture = account();
    let mut shell = Session::shell(&fixture);
    shell.send("boks python3 -q\n").expect(">>> ");
    shell
        .send("import time; kept = 21; print('bu' + 'sy'); time.sleep(600)\n")
        .expect("busy");
    shell.send("\x03").expect("KeyboardInterrupt");
    assert!(!shell.expect(">>> ").contains("KeyboardInterrupt"));
    shell.send("\x1a").expect("Stopped");
    shell.send("fg\n").expect("python3 -q");
    shell.send("print(kept * 2)\n").expect("42");
    shell.send("exit(5)\n").expect(PROMPT);
    shell.send("echo status $?\n").expect("status 5");
}
