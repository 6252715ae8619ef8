//! What boks tells someone who typed what would have worked elsewhere.

use super::terminal::converse;
use super::with_tool;
use crate::support::{Fixture, Outcome, Run};

fn at_terminal(fixture: &Fixture, script: &str) -> Outcome {
    let script = format!("PATH=~/.local/share/boks/bin:$PATH; {script}");
    converse(fixture.sh(&script), &[])
}

#[test]
fn a_grant_is_spelled_the_way_that_a_shim_takes_it() {
    let fixture = with_tool("");
    fixture.write("../outside", "text");
    fixture.boks(["-i", "tool"]).run();
    at_terminal(&fixture, "boks tool cat ../outside").fails(1, &["; --cap paths grants it"]);
    let grant = r#"BOKS_ARGS="--cap paths""#;
    at_terminal(&fixture, "tool cat ../outside").fails(1, &[grant]);
    let granted = at_terminal(&fixture, &format!("{grant} tool cat ../outside"));
    assert_eq!(granted.ok(), "text");

    fixture.write(".boksrc", "tools: { tool: { capabilities: [rw] } }");
    let script = "~/.local/share/boks/bin/tool args";
    fixture
        .sh(script)
        .run()
        .fails(125, &["--no-project", "BOKS_ARGS"]);
    let direct = fixture
        .boks(["tool", "args"])
        .run()
        .fails(125, &["--no-project"]);
    assert!(!direct.stderr.contains("BOKS_ARGS"));
}

#[test]
fn an_option_after_the_tool_is_pointed_out() {
    let fixture = with_tool("");
    fixture.boks(["-i", "tool"]).run();
    let words = "tool args --cap rw then exit 1";
    at_terminal(&fixture, &format!("boks {words}")).fails(1, &["options go before it"]);
    at_terminal(&fixture, words).fails(1, &["options go in BOKS_ARGS"]);
}

#[test]
fn a_new_path_outside_the_sandbox_names_its_grant() {
    let fixture = with_tool("capabilities = ['rw']");
    at_terminal(&fixture, "boks tool write ../new x")
        .fails(1, &["../new is outside", "--cap paths"]);
    at_terminal(&fixture, "boks --cap paths tool write ../new x").ok();
    assert_eq!(fixture.read("../new"), "x");
    let other = at_terminal(&fixture, "boks tool args new /pattern/ then exit 1").fails(1, &[]);
    assert_eq!(other.stderr, "");
}

#[test]
fn a_verb_without_its_dashes_is_recognised() {
    let fixture = Fixture::new();
    fixture.config("[global]\nfallback_registry = ''\n[tools]\ninstall = { image = 'host', command = 'probe exit 1 then args' }");
    for verb in ["doctor", "help", "list"] {
        fixture
            .boks([verb])
            .run()
            .fails(125, &[&format!("boks --{verb}")]);
    }
    let other = fixture.boks(["unheard-of"]).run().fails(125, &[]);
    assert!(!other.stderr.contains("verbs"));
    at_terminal(&fixture, "boks install rg").fails(1, &["boks -i TOOL"]);
}

#[test]
fn a_file_in_place_of_a_tool_is_recognised() {
    let fixture = with_tool("[global]\nfallback_registry = ''");
    let run = || fixture.boks(["-e", "needs.txt", "tool"]).run();
    assert!(!run().fails(125, &[]).stderr.contains("is a file"));
    fixture.write("needs.txt", "");
    run().fails(125, &["-e @PROVIDER:needs.txt"]);
}
