//! A new account's first day, through shims.

use super::account;
use crate::support::session::Session;
use crate::support::{Fixture, Outcome, Run};

const SHIMS: &str = "set -e; PATH=~/.local/share/boks/bin:$PATH";

fn with_shims(tools: &str) -> Fixture {
    let fixture = account();
    sh(
        &fixture,
        &format!("boks -qi {tools}; boks -q --pull {tools}"),
    )
    .ok();
    fixture
}

fn sh(fixture: &Fixture, script: &str) -> Outcome {
    fixture.sh(&format!("{SHIMS}; {script}")).run()
}

/// The screen after `script` has failed.
fn failure(fixture: &Fixture, script: &str) -> String {
    let command = fixture.sh(&format!("{SHIMS}; {script}"));
    let (status, screen) = Session::on_terminal(fixture, &command).finish();
    assert!(!status.success(), "{screen}");
    screen
}

fn in_repository() -> Fixture {
    let fixture = with_shims("git");
    fixture.write(
        "../.gitconfig",
        "[user]\nname = Me\nemail = me@example.org\n",
    );
    sh(
        &fixture,
        "git init -qb main; echo 1 >a; git add a; git commit -qm one",
    )
    .ok();
    fixture
}

#[test]
fn a_global_git_setting_is_saved_or_refused() {
    let fixture = with_shims("git");
    let screen = failure(&fixture, "git config --global user.name Me");
    assert!(screen.contains("edit ~/.gitconfig"), "{screen}");
    assert_eq!(failure(&fixture, "git config --global user.name"), "");

    let settings = fixture.read("../.config/boks/boks.toml");
    fixture.config(settings + "[tools.git]\ndotfiles = ['~/.config/git']");
    failure(&fixture, "git config --global user.name Me");
    fixture.write("../.config/git/config", "");
    sh(&fixture, "git config --global user.name Me").ok();
    assert!(fixture.read("../.config/git/config").contains("name = Me"));
}

#[test]
fn an_ordinary_failure_of_git_gets_no_word_from_boks() {
    let screen = failure(&in_repository(), "git merge nothing");
    assert!(
        screen.contains("nothing") && !screen.contains("boks"),
        "{screen}"
    );
}

#[test]
fn following_the_hint_adds_and_reaches_another_worktree() {
    let fixture = in_repository();
    let grant = r#"BOKS_ARGS="--cap paths""#;
    for command in ["git worktree add -q ../tree", "git -C ../tree status -s"] {
        let screen = failure(&fixture, command);
        assert!(screen.contains(grant), "{screen}");
        assert_eq!(sh(&fixture, &format!("{grant} {command}")).ok(), "");
    }
}

#[test]
fn a_hook_of_the_hosts_git_can_use_the_shim() {
    let fixture = in_repository();
    let hook = "#!/bin/sh\n~/.local/share/boks/bin/git diff --cached --name-only >seen\n";
    fixture.script(".git/hooks/pre-commit", hook);
    fixture.write("a", "2");
    fixture.sh("git commit -qm two a").run().ok();
    assert_eq!(fixture.read("seen"), "a\n");
}

#[test]
fn npm_says_what_to_do_instead_of_a_global_install() {
    let fixture = with_shims("npm");
    fixture.write("package.json", r#"{"name": "demo", "version": "1.0.0"}"#);
    let screen = failure(&fixture, "npm install --offline -g .");
    assert!(screen.contains("boks npx PACKAGE"), "{screen}");
}
