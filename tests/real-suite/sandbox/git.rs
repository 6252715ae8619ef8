//! The sandbox must not make git lose or misreport anything.

use super::{account, repository};
use crate::support::{Fixture, Run};

/// `$GIT` is git in the sandbox, and `git` the host's.
fn sh(fixture: &Fixture, script: &str) -> crate::support::Outcome {
    fixture
        .sh(&format!("set -e; {script}"))
        .env("GIT", "boks --cap git,rw git")
        .run()
}

fn account_in_repository() -> Fixture {
    let fixture = account();
    repository(&fixture);
    fixture
}

#[test]
fn pruning_spares_the_worktrees_that_exist_and_only_those() {
    let fixture = account_in_repository();
    sh(&fixture, "for name in one two gone; do git worktree add -q ../trees/$name; done; rm -r ../trees/gone").ok();
    fixture.write("../trees/two/private", "canary");
    sh(
        &fixture,
        "cd ../trees/one; $GIT worktree prune; $GIT -c gc.worktreePruneExpire=now gc -q",
    )
    .ok();
    sh(&fixture, "$GIT worktree prune; git -C ../trees/two status").ok();
    for command in [
        "-C ../trees/two commit -am emptied",
        "worktree remove --force ../trees/two",
    ] {
        assert!(!sh(&fixture, &format!("$GIT {command}")).status.success());
    }
    assert_eq!(sh(&fixture, "ls .git/worktrees").ok(), "one\ntwo\n");
    sh(
        &fixture,
        "boks --cap git sh -c 'exec cat ../trees/two/private'",
    )
    .fails(1, &["No such file"]);
}

#[test]
fn a_commit_works_from_a_subfolder_a_worktree_and_a_submodule() {
    let fixture = account_in_repository();
    sh(&fixture, "git worktree add -q ../tree; git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library").ok();
    for folder in ["src", "../tree/src", "library"] {
        let script = format!(
            "cd {folder}; echo >new; $GIT add new; $GIT -c user.email=a@example.org commit -qm second new; git log -1 --format=%s"
        );
        assert_eq!(sh(&fixture, &script).ok(), "second\n", "{folder}");
    }
}

#[test]
fn a_masked_file_is_never_stored_as_empty() {
    let fixture = account_in_repository();
    for path in [".env", ".env.tracked", ".env.untracked"] {
        fixture.write(path, "text\n");
    }
    sh(&fixture, "git add .env.tracked; git commit -qm second").ok();
    assert_eq!(
        sh(&fixture, "$GIT status --short").ok(),
        "?? .env.untracked\n"
    );
    let stored = sh(
        &fixture,
        "$GIT add -A; $GIT commit -qm third; git show HEAD:.env.tracked HEAD:.env.untracked",
    );
    assert_eq!(stored.ok(), "text\ntext\n");

    assert_eq!(sh(&fixture, "boks --cap git sh -c 'cat .env'").ok(), "");
    sh(&fixture, "git config alias.a add; $GIT a -f .env").fails(128, &["Permission denied"]);
    assert!(!sh(&fixture, "$GIT stash --all").status.success());
    assert_eq!(fixture.read(".env"), "text\n");
}

#[test]
fn inside_a_hook_git_sees_the_index_that_is_being_committed() {
    let fixture = account_in_repository();
    fixture.script(
        ".git/hooks/pre-commit",
        "#!/bin/sh\nboks --cap git git diff --cached --name-only >&2\n",
    );
    sh(&fixture, "git worktree add -q ../tree").ok();
    for folder in [".", "../tree"] {
        for paths in ["-a", "src/main.rs"] {
            let outcome = sh(
                &fixture,
                &format!("cd {folder}; echo >>src/main.rs; git commit -qm next {paths}"),
            );
            assert_eq!(outcome.fails(0, &[]).stderr, "src/main.rs\n");
        }
    }
}

#[test]
fn pruning_spares_the_worktrees_of_repositories_below_the_work_directory() {
    let fixture = account_in_repository();
    let script = "mkdir ../all; cd ../all; git clone -q ../project plain; git clone -q --bare ../project bare
        for name in plain bare; do
            git -C $name worktree add -q ~/trees/$name; $GIT -C $name worktree prune; git -C ~/trees/$name status
        done";
    sh(&fixture, script).ok();
}
