//! Job control and the rest of life on a terminal.

use super::*;
use crate::support::{Fixture, Session};

const PROMPT: &str = "READY> ";

/// A shell in which `line` has been typed and has printed `up`.
fn started(fixture: &Fixture, line: &str) -> Session {
    let mut shell = Session::shell(fixture);
    shell.send(&format!("{line}\n")).expect("\nup\r\n");
    shell
}

#[test]
fn the_terminal_stays_a_terminal_and_has_a_name() {
    let fixture = Fixture::new();
    let command = fixture.probe("", "tty then write /dev/tty one then write /dev/stdout two");
    let (status, screen) = Session::on_terminal(&fixture, &command).finish();
    assert_eq!(
        (status.code(), &*screen),
        (Some(0), "/dev/console\r\nonetwo")
    );
}

#[test]
fn ctrl_c_ends_the_tool_and_the_shells_loop() {
    let fixture = Fixture::new();
    let line = fixture.probe_line("", "args up then sleep 600000");
    let mut shell = started(&fixture, &format!("while true; do {line}; done"));
    shell.send("\x03").expect(PROMPT);
    shell.send("echo status $?\n").expect("status 130");
}

#[test]
fn ctrl_c_arrives_once_and_a_tool_may_survive_it() {
    let fixture = Fixture::new();
    let mut shell = started(
        &fixture,
        &fixture.probe_line("", "trap 2 then args up then read-line"),
    );
    shell.send("\x03").expect("got 02");
    assert!(!shell.send("sleep\n").expect(PROMPT).contains("got"));
    shell.send("echo status $?\n").expect("status 0");
}

#[test]
fn ctrl_z_stops_the_job_and_fg_resumes_it() {
    let fixture = Fixture::new();
    let mut shell = started(
        &fixture,
        &fixture.probe_line("", "trap 18 then args up then read-line then exit 7"),
    );
    // In quick succession, so that some come before boks has woken from the last.
    for _ in 0..100 {
        shell.send("\x1a").expect("Stopped");
        shell.expect(PROMPT);
        shell.send("fg\n").expect("got 18");
    }
    assert!(!shell.send("line\n").expect(PROMPT).contains("got"));
    shell.send("echo status $?\n").expect("status 7");
}

#[test]
fn a_tool_that_stops_its_own_group_stops_the_whole_pipeline() {
    let fixture = Fixture::new();
    let line = fixture.probe_line(
        "",
        "args up then read-line then kill 0 20 then sleep 100 then args resumed",
    );
    let mut shell = started(&fixture, &format!("{line} | cat"));
    shell.send("\n").expect("Stopped");
    shell.send("fg\n").expect("\nresumed\r\n");
}

#[test]
fn a_background_read_stops_until_fg() {
    let fixture = Fixture::new();
    let mut shell = Session::shell(&fixture);
    let line = fixture.probe_line("", "read-line then exit 7");
    shell
        .send(&format!("{line} & wait $!; echo wa''ited\n"))
        .expect("waited");
    shell.send("fg; echo status $?\nline\n").expect("status 7");
}

#[test]
fn a_resize_is_signalled() {
    let fixture = Fixture::new();
    let mut shell = started(
        &fixture,
        &fixture.probe_line("", "trap 28 then args up then read-line then window"),
    );
    shell.resize(50, 132);
    shell.expect("got 28");
    assert!(!shell.send("\n").expect("50x132").contains("got"));
}

#[test]
fn a_later_command_of_the_pipeline_keeps_the_keyboard() {
    let fixture = Fixture::new();
    let line = fixture.probe_line("", "args up then sleep 600000");
    let mut shell = started(
        &fixture,
        &format!("{line} | (head -1; read key </dev/tty; echo pressed $key)"),
    );
    shell.send("q\n").expect("pressed q");
}

#[test]
fn a_shell_inside_has_job_control_and_gives_the_terminal_back() {
    let fixture = Fixture::new();
    for inner in ["bash@host --norc --noediting", "dash@host"] {
        let script = format!(
            "boks --env PS1='IN> ' {inner} -i; echo status $?; read key; echo pressed $key"
        );
        let mut session = Session::on_terminal(&fixture, &fixture.sh(&script));
        session.expect("IN> ");
        session
            .send("sh -c 'echo u\"\"p; exec sleep 600'\n")
            .expect("up\r\n");
        session.send("\x1a").expect("Stopped");
        session
            .send("kill -9 %1; sleep 0.2; jobs; exit 3\n")
            .expect("status 3");
        session.send("q\n").expect("pressed q");
    }
}

#[test]
fn the_tool_cannot_type_into_the_terminal() {
    let fixture = Fixture::new();
    let ask = |request: u64| format!("syscall {} 0 {request:#x} =x", libc::SYS_ioctl);
    const TIOCSTI: u64 = 0x5412;
    const TIOCLINUX: u64 = 0x541c;
    for request in [TIOCSTI, TIOCLINUX, TIOCSTI | 1 << 32, TIOCLINUX | 1 << 40] {
        let command = fixture.probe("", &ask(request));
        let (status, screen) = Session::on_terminal(&fixture, &command).finish();
        assert!(
            status.code() == Some(1) && screen.contains(NOT_PERMITTED),
            "{screen}"
        );
        // Where there is no terminal the kernel says so, which shows that it was the filter.
        refused(fixture.probe("", &ask(request)), NOT_PERMITTED);
        refused(
            fixture.sh(&format!("probe {}", ask(request))),
            "Inappropriate ioctl",
        );
    }
}

#[test]
fn a_failure_on_a_terminal_names_the_grant_that_was_likely_missing() {
    let fixture = Fixture::new();
    fixture.write("../outside", "");
    fixture.write(".env", "");
    for (steps, hint) in [
        ("connect 192.0.2.1:80", "--cap net"),
        ("cat ../outside", "--cap paths"),
        ("args install then write file x", "--cap rw"),
        ("cat .env then exit 1", "--mount .env"),
    ] {
        // In a network of the test's own, so that nothing could leave even if the sandbox let it.
        let command = fixture.after("unshare net then exec", &fixture.probe("", steps));
        let (_, screen) = Session::on_terminal(&fixture, &command).finish();
        assert!(
            screen.contains(hint) && screen.matches("boks:").count() == 1,
            "{screen}"
        );
    }
    assert!(
        !fixture
            .probe("", "cat ../outside")
            .run()
            .stderr
            .contains("boks:")
    );
    assert_eq!(
        Session::on_terminal(&fixture, &fixture.probe("", "exit 1"))
            .finish()
            .1,
        ""
    );
}

#[test]
fn a_pull_shows_a_progress_bar_on_a_terminal_only() {
    let fixture = Fixture::new();
    let pull = |name| {
        let image = crate::support::oci::Image::probe().set("Cmd", [name]);
        fixture.boks(["--pull", "--image", &image.layout(&fixture, name)])
    };
    let (status, screen) = Session::on_terminal(&fixture, &pull("one")).finish();
    assert!(status.success() && screen.contains("\x1b[2K"), "{screen:?}");
    assert!(!pull("two").run().stderr.contains('\x1b'));
}
