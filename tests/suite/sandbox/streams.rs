//! Standard streams and other descriptors.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{Fixture, Session};

fn bash(fixture: &Fixture, script: &str) -> Command {
    let mut command = fixture.command("bash");
    command.args(["-c", script]);
    command
}

#[test]
fn pipes_carry_bytes_unchanged() {
    let fixture = Fixture::new();
    let bytes: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    fixture.write("input", &bytes);
    let copy = fixture.probe_line("", "copy-stdin");
    fixture
        .sh(&format!(
            "cat input | {copy} | {copy} >../output && cmp input ../output"
        ))
        .run()
        .ok();
}

#[test]
fn the_standard_streams_can_be_opened_by_name() {
    let fixture = Fixture::new();
    let line = fixture.probe_line("", "cat /dev/stdin then write /dev/stderr err");
    fixture.write("../input", "in");
    for script in [
        format!("printf in | {line} 2>&1 | cat"),
        format!("{line} <../input >../out 2>../err; cat ../out ../err"),
    ] {
        assert_eq!(fixture.sh(&script).run().ok(), "inerr");
    }
}

#[test]
fn process_substitution_works_both_ways() {
    let fixture = Fixture::new();
    let line = fixture.probe_line("", "cat <(echo a) then cat <(echo b) then write >(cat) c");
    assert_eq!(bash(&fixture, &line).run().ok(), "a\nb\nc");
}

#[test]
fn other_descriptors_are_not_inherited() {
    let fixture = Fixture::new();
    let list = "ls /proc/self/fd 7<.. 8>../file";
    assert_eq!(
        fixture.sh(&fixture.probe_line("", list)).run().ok(),
        "0\n1\n2\n3\n"
    );
    assert!(
        fixture
            .sh(&format!("probe {list}"))
            .run()
            .ok()
            .contains("7\n8\n")
    );
}

#[test]
fn a_folder_is_never_passed_as_a_descriptor() {
    let fixture = Fixture::new();
    for steps in ["ls /dev/stdin/ <..", "ls /dev/fd/7 7<.."] {
        fixture
            .sh(&fixture.probe_line("", steps))
            .run()
            .fails(125, &["is a folder"]);
    }
}

#[test]
fn closed_standard_descriptors_stay_closed() {
    let fixture = Fixture::new();
    // A Rust program opens /dev/null in their place, so the shell has to look.
    let list = "for fd in 0 1 2; do test -e /proc/self/fd/$fd && open=$open$fd; done; exit 1$open";
    for (closing, status) in [
        ("<&-", 112),
        (">&-", 102),
        ("2>&-", 101),
        ("<&- >&- 2>&-", 1),
    ] {
        fixture
            .sh(&format!("boks sh@host -c '{list}' {closing}"))
            .run()
            .fails(status, &[]);
    }
}

#[test]
fn a_file_on_stdin_can_be_read_but_not_changed() {
    let fixture = Fixture::new();
    let file = fixture.write("../input", "text");
    let mode = file.metadata().unwrap().permissions().mode();
    let fchmod = format!("syscall {} 0 0x1ff", libc::SYS_fchmod);
    for step in ["write /dev/stdin x", "chmod /proc/self/fd/0 777", &fchmod] {
        refused(
            fixture.sh(&fixture.probe_line("--cap rw", &format!("{step} <../input"))),
            READ_ONLY,
        );
    }
    assert_eq!(
        (
            fixture.read(&file),
            file.metadata().unwrap().permissions().mode()
        ),
        ("text".into(), mode)
    );
    fixture.sh("probe write /dev/stdin x <../input").run().ok();
}

#[test]
fn a_file_on_stdin_keeps_its_position_on_the_way_in_and_out() {
    let fixture = Fixture::new();
    fixture.write("../input", "one\ntwo\nthree\n");
    let script = "{ read one; boks sh@host -c 'read two; echo $two'; cat; } <../input";
    assert_eq!(fixture.sh(script).run().ok(), "two\nthree\n");
}

#[test]
fn the_reader_sees_the_end_when_the_tool_closes_its_output() {
    let fixture = Fixture::new();
    let line = fixture.probe_line("", "args up then close 1 then read-line");
    let mut session = Session::piped(fixture.sh(&format!("{line} | (cat; echo ended)")));
    session.expect("up\nended");
}

#[test]
fn a_broken_pipe_ends_the_tool_and_boks_in_silence() {
    let fixture = Fixture::new();
    let outcome = bash(&fixture, "boks yes@host | head -1; echo ${PIPESTATUS[0]}").run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("y\n141\n", ""));
    let ignoring = bash(
        &fixture,
        "trap '' PIPE; boks yes@host | head -1; echo ${PIPESTATUS[0]}",
    )
    .run();
    assert_eq!(ignoring.stdout, "y\n1\n");
}

#[test]
fn a_substitution_may_follow_an_options_letter() {
    let script = "echo x | boks grep@host -f<(echo x)";
    assert_eq!(bash(&Fixture::new(), script).run().ok(), "x\n");
}

#[test]
fn a_file_of_the_hosts_proc_can_be_stdin() {
    let fixture = Fixture::new();
    let script = fixture.probe_line("", "copy-stdin </proc/$$/environ; true");
    assert!(
        fixture
            .sh(&script)
            .env("NAME", "value")
            .run()
            .ok()
            .contains("NAME=value")
    );
}
