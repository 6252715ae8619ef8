//! Options, verbs and `BOKS_ARGS`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{variables, with_tool};
use crate::support::{Fixture, Run};

#[test]
fn all_that_follows_the_tool_reaches_it() {
    let fixture = with_tool("");
    let args: [&[u8]; 7] = [b"--help", b"--", b"", b"-q", b"a b", b"\xff\xfe", b"--cap"];
    // With no option, with plain ones, and with one that only clap reads.
    for options in [&[][..], &["--cap", "ro"], &["-qq"], &["--"]] {
        let mut boks = fixture.boks(options);
        let output = boks
            .args(["tool", "args"])
            .args(args.map(OsStr::from_bytes))
            .output();
        assert_eq!(
            output.unwrap().stdout,
            [args.join(&b'\n'), vec![b'\n']].concat()
        );
    }
}

#[test]
fn a_usage_error_is_125_and_says_what_to_do() {
    let fixture = with_tool("");
    let cases: &[(&[&str], &[&str])] = &[
        (&[], &["no tool", "--help"]),
        (&["--cap", "rw"], &["no tool"]),
        (&["--cap"], &["--cap", "value"]),
        (
            &["--ofline", "tool"],
            &["--ofline", "did you mean --offline?"],
        ),
        (
            &["--cap", "rw,nett", "tool"],
            &["--cap", "`nett`", "no-net"],
        ),
        (&["-p", "http", "tool"], &["-p", "HOSTPORT:PORT"]),
        (&["-e", "@cargo:x", "tool"], &["unknown provider `cargo`"]),
        (&["--env", "=x", "tool"], &["NAME=VALUE"]),
        (&["node:24"], &["node@24"]),
        (&["./script"], &["./script@host"]),
        (&["--json", "tool"], &["--explain"]),
        (&["--trust", "--list"], &["cannot be used with"]),
        (&["-i"], &["needs the name of a tool"]),
        (&["-w", "template"], &["init", "boks -w help"]),
        (&["--prune", "soon"], &["soon"]),
        (&["\x1b[2J"], &["\\u{1b}[2J"]),
    ];
    for (args, phrases) in cases {
        assert_eq!(fixture.boks(*args).run().fails(125, phrases).stdout, "");
    }
}

#[test]
fn help_version_completions_and_the_manual_go_to_stdout() {
    let fixture = Fixture::new();
    let cases: &[(&[&str], &str)] = &[
        (&["--help"], "--allow-host"),
        (&["--version"], env!("CARGO_PKG_VERSION")),
        (&["--completions", "bash"], "--no-project"),
        (&["--completions", "zsh"], "#compdef boks"),
        (&["--completions", "fish"], "complete -c boks"),
        (&["--man"], ".TH boks 1"),
    ];
    for (args, phrase) in cases {
        assert!(fixture.boks(*args).run().ok().contains(phrase), "{args:?}");
    }
}

#[test]
fn a_closed_pipe_ends_a_verb_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Fixture::new().boks(["--man"]).stdout(writer).run().stderr,
        ""
    );
}

#[test]
fn boks_args_applies_before_the_command_line() {
    let fixture = with_tool("");
    let boks = |args: &[&str]| {
        let mut boks = fixture.boks(args);
        boks.env(
            "BOKS_ARGS",
            "--cap rw --env 'A=one two' --env=B=standing --env C=standing",
        );
        boks
    };
    let seen = variables(boks(&["--env", "B=typed", "--env", "C", "tool"]).env("C", "host"));
    assert_eq!(
        [&seen["A"], &seen["B"], &seen["C"]],
        ["one two", "typed", "host"]
    );
    boks(&["tool", "write", "a", "x"]).run().ok();
    boks(&["--cap", "ro", "tool", "write", "a", "y"])
        .run()
        .fails(1, &["Read-only"]);
}

#[test]
fn boks_args_holds_only_options_and_is_never_quoted_back() {
    let fixture = with_tool("");
    for (line, cause) in [
        ("--trust", "options only"),
        ("--env A=two hunter2", "options only"),
        ("--env 'A=hunter2", "quote"),
        ("--cap all", "`all`"),
    ] {
        let outcome = fixture.boks(["tool"]).env("BOKS_ARGS", line).run();
        assert!(
            !outcome
                .fails(125, &["BOKS_ARGS", cause])
                .stderr
                .contains("hunter2")
        );
    }
}

#[test]
fn the_command_line_page_lists_every_option() {
    let page = include_str!("../../../docs/command-line.md");
    let help = Fixture::new().boks(["--help"]).run().ok();
    let options = help
        .lines()
        .filter(|line| line.trim_start().starts_with('-'));
    for option in options.flat_map(|line| line.split([' ', ',']).find(|word| word.starts_with('-')))
    {
        assert!(page.contains(&format!("`{option}")), "{option}");
    }
}
