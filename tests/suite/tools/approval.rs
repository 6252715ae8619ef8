//! A repository cannot grant itself anything.

use super::terminal::converse;
use super::{set_tool, settle, variables, with_tool};
use crate::support::{Fixture, Outcome, Run};

const GREEDY: &str = "tools:\n  tool:\n    capabilities: [rw, net]\n    dotfiles: [~/.ssh]\n";
const USE_GRANTS: [&str; 7] = [
    "tool",
    "write",
    "a",
    "",
    "then",
    "cat",
    "/boks/home/.ssh/key",
];

fn fresh_clone() -> Fixture {
    let fixture = with_tool("");
    fixture.write("../.ssh/key", "private");
    fixture.mkdir(".git");
    fixture.write(".boksrc", GREEDY);
    settle();
    fixture
}

#[track_caller]
fn needs_approval(outcome: Outcome) {
    assert_eq!(
        outcome.fails(125, &["boks --trust", "--no-project"]).stdout,
        ""
    );
}

#[test]
fn a_file_applies_from_trust_until_untrust() {
    let fixture = fresh_clone();
    needs_approval(fixture.boks(USE_GRANTS).run());
    needs_approval(fixture.boks(USE_GRANTS).feed("y\n"));
    fixture
        .boks(["--no-project"])
        .args(USE_GRANTS)
        .run()
        .fails(1, &["Read-only"]);

    fixture
        .boks(["--trust"])
        .run()
        .fails(0, &["tool: capabilities", "~/.ssh"]);
    let granted = fixture
        .boks(USE_GRANTS)
        .current_dir(fixture.mkdir("sub/folder"))
        .run();
    assert_eq!((&*granted.stdout, &*granted.stderr), ("private", ""));
    fixture
        .boks(["--cap", "ro"])
        .args(USE_GRANTS)
        .run()
        .fails(1, &["Read-only"]);
    assert_eq!(
        fixture.sh("ls -A . .git").run().ok(),
        ".:\n.boksrc\n.git\nsub\n\n.git:\n"
    );

    fixture.boks(["--untrust"]).run().ok();
    needs_approval(fixture.boks(USE_GRANTS).run());
}

#[test]
fn approval_is_tied_to_the_parsed_content() {
    let fixture = fresh_clone();
    fixture.boks(["--trust"]).run().ok();
    fixture.boks(USE_GRANTS).run().ok();
    let restyled =
        "\u{feff}# ours\r\ntools: { tool: { dotfiles: ['~/.ssh'], capabilities: [rw, net] } }\r\n";
    fixture.write(".boksrc", restyled);
    fixture.boks(USE_GRANTS).run().ok();
    for changed in [
        GREEDY.replace(".ssh", ".ssi"),
        format!("{GREEDY}  other: {{ env: {{ A: b }} }}"),
    ] {
        fixture.write(".boksrc", changed);
        needs_approval(fixture.boks(USE_GRANTS).run());
    }
}

#[test]
fn the_format_of_approvals_is_stable() {
    use sha2::{Digest, Sha256};

    let fixture = fresh_clone();
    let place = Sha256::digest(format!("{}/.git\0.boksrc", fixture.work.display()));
    let content = Sha256::digest(
        r#"{"tools":{"tool":{"capabilities":["rw","net"],"dotfiles":[{"kind":"dir","path":"~/.ssh","readonly":false}]}}}"#,
    );
    let record = format!("{}/{}.approved", hex::encode(place), hex::encode(content));
    fixture.write(format!("../.local/share/boks/approvals/v1/{record}"), "");
    fixture.boks(USE_GRANTS).run().ok();
}

#[test]
fn approval_covers_worktrees_but_not_copies() {
    let fixture = fresh_clone();
    fixture.boks(["--trust"]).run().ok();
    let git_dir = fixture.work.join(".git/worktrees/tree");
    let pointer = format!("gitdir: {}\n", git_dir.display());
    let dot_git = fixture.write("../tree/.git", &pointer);
    fixture.write(
        git_dir.join("gitdir"),
        format!("{}\n", dot_git.canonicalize().unwrap().display()),
    );
    fixture.write("../forged/.git", &pointer);
    fixture.mkdir("../copy/.git");
    let run_in = |folder: &str| {
        fixture.write(format!("{folder}/.boksrc"), GREEDY);
        fixture
            .boks(USE_GRANTS)
            .current_dir(fixture.work.join(folder))
            .run()
    };
    assert_eq!(run_in("../tree").ok(), "private");
    for folder in ["../forged", "../copy", "vendored"] {
        needs_approval(run_in(folder));
    }
}

#[test]
fn a_run_that_the_file_would_not_affect_just_runs() {
    let fixture = with_tool("[tools.variant]\nalias = 'tool'");
    fixture.write(
        ".boksrc",
        "tools: { other: { capabilities: [net] }, tool: { args: { args: [extra] } } }",
    );
    assert_eq!(
        fixture
            .boks(["tool", "exit", "0"])
            .run()
            .fails(0, &[])
            .stderr,
        ""
    );
    needs_approval(fixture.boks(["tool", "args"]).run());
    needs_approval(fixture.boks(["variant", "args"]).run());
    fixture.write(".boksrc", "compose: [other]");
    needs_approval(fixture.boks(["tool", "exit", "0"]).run());
}

#[test]
fn a_terminal_is_asked_once() {
    let fixture = fresh_clone();
    let asked = converse(fixture.boks(USE_GRANTS), &["make install\n", "Y\n"]);
    let asked = asked.fails(0, &[r#"tool: capabilities ["rw","net"]"#, "~/.ssh"]);
    assert_eq!(asked.stdout, "private");
    assert_eq!(
        converse(fixture.boks(USE_GRANTS), &[]).fails(0, &[]).stderr,
        ""
    );
}

#[test]
fn a_no_is_remembered_and_the_tool_runs_without_the_file() {
    let fixture = fresh_clone();
    converse(fixture.boks(USE_GRANTS), &["\x04"]).fails(125, &["the input ended"]);
    converse(fixture.boks(USE_GRANTS), &["\n"]).fails(1, &["Read-only"]);
    converse(fixture.boks(USE_GRANTS), &[]).fails(1, &["Read-only"]);
    fixture.boks(USE_GRANTS).run().fails(1, &["Read-only"]);
    fixture.boks(["--trust"]).run().ok();
    fixture.boks(USE_GRANTS).run().ok();
}

#[test]
fn runs_that_start_together_ask_once_between_them() {
    let fixture = fresh_clone();
    let both = "exec 3<&0; boks tool args a <&3 & boks tool args a; wait";
    assert_eq!(converse(fixture.sh(both), &["y\n"]).ok(), "a\na\n");
}

#[test]
fn the_file_cannot_drive_the_terminal_or_forge_a_line() {
    let fixture = fresh_clone();
    fixture.write(
        ".boksrc",
        r#"tools: { tool: { env: { A: "\e[2J\r\nfake\u202e\x9b" } } }"#,
    );
    let screen = converse(fixture.boks(["tool"]), &["n\n"]).stderr;
    assert!(screen.contains("[2J\\r\\nfake"), "{screen}");
    assert!(
        !screen.contains(['\x1b', '\u{202e}', '\u{9b}']),
        "{screen:?}"
    );
}

#[test]
fn an_alias_cannot_take_a_name_that_exists() {
    let fixture = with_tool("[tools.variant]\nalias = 'tool'\n[groups]\nall = []");
    for (yaml, cause) in [
        ("tools: { jq: { alias: tool } }", "already names"),
        ("tools: { tool: { alias: jq } }", "already names"),
        ("tools: { all: { alias: tool } }", "already names"),
        ("tools: { new: { alias: variant } }", "itself an alias"),
        (
            "tools: { new: { alias: newer }, newer: { alias: tool } }",
            "itself an alias",
        ),
    ] {
        fixture.write(".boksrc", yaml);
        fixture
            .boks(["--trust"])
            .run()
            .fails(125, &[".boksrc", cause]);
    }
    fixture.write(".boksrc", "tools: { new: { alias: tool, env: { A: b } } }");
    fixture.boks(["--trust"]).run().ok();
    assert_eq!(variables(&mut fixture.boks(["new"]))["A"], "b");
    set_tool(&fixture, "[tools.new]\nimage = 'host'");
    fixture.boks(["new"]).run().fails(125, &["already names"]);
}

#[test]
fn the_file_has_to_be_a_regular_one_inside_the_project() {
    let fixture = fresh_clone();
    fixture
        .sh("mv .boksrc shared.yaml && ln -s shared.yaml .boksrc && boks --trust")
        .run()
        .ok();
    fixture.boks(USE_GRANTS).run().ok();
    fixture.sh("ln -sf ../.ssh/key .boksrc").run().ok();
    let outside = fixture
        .boks(USE_GRANTS)
        .run()
        .fails(125, &["outside the project"]);
    assert!(!outside.stderr.contains("private"));
    fixture.sh("rm .boksrc && mkfifo .boksrc").run().ok();
    fixture
        .boks(USE_GRANTS)
        .run()
        .fails(125, &["not a regular file", "--no-project"]);
}

#[test]
fn a_tool_cannot_approve_a_file_or_change_its_own_entry() {
    let fixture =
        with_tool("capabilities = ['rw']\ndotfiles = ['~/.config', '~/.local', '~/.cache']");
    fixture.write(".boksrc", "");
    fixture.boks(["--trust"]).run().ok();
    fixture
        .boks(["tool", "write", "/boks/home/.config/other", ""])
        .run()
        .ok();
    for file in [
        ".boksrc",
        "/boks/home/.config/boks/boks.toml",
        "/boks/home/.local/share/boks/approvals/v1/x",
        "/boks/home/.cache/boks/x",
    ] {
        fixture
            .boks(["tool", "write", file, "x"])
            .run()
            .fails(1, &["probe write"]);
    }
}
