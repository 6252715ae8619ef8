//! Secrets in the folders that a tool is shown.

use std::fs;

use rustix::process::Signal;

use super::*;
use crate::support::{Fixture, Session};

fn from_home(fixture: &Fixture, options: &str, steps: &str) -> Command {
    let mut command = fixture.probe(options, steps);
    command.current_dir(&fixture.home);
    command
}

#[test]
fn secret_project_files_read_as_empty_regular_files() {
    let fixture = Fixture::new();
    for path in [
        ".env",
        ".env.production",
        "pkg/a/.env",
        "apps/web/.env.local",
        "a/b/c/d/.env",
    ] {
        fixture.write(path, "canary");
        let output = fixture
            .probe("", &format!("cat {path} then stat {path}"))
            .run()
            .ok();
        assert!(
            output.starts_with("100444 ") && output.ends_with(" 0\n"),
            "{path}: {output}"
        );
        assert_eq!(
            fixture
                .probe(&format!("--mount {path}"), &format!("cat {path}"))
                .run()
                .ok(),
            "canary"
        );
    }
}

#[test]
fn samples_dependencies_and_what_lies_deeper_are_left_alone() {
    let fixture = Fixture::new();
    for path in [
        ".env.example",
        ".envrc",
        "a/b/c/d/e/.env",
        "node_modules/x/.env",
        "venv/.env/bin/python",
    ] {
        fixture.write(path, "text");
        assert_eq!(
            fixture.probe("", &format!("cat {path}")).run().ok(),
            "text",
            "{path}"
        );
    }
}

#[test]
fn the_users_lists_add_and_remove() {
    let fixture = Fixture::new();
    fixture.config(
        "[global]\nprotected_project_files = ['*.pem', '!.env.test']\nprotected_scan_depth = 5\n\
         protected_dotfiles = ['~/notes', '!~/.aws']",
    );
    for (path, content) in [
        ("key.pem", ""),
        (".env.test", "text"),
        ("a/b/c/d/e/.env", ""),
    ] {
        fixture.write(path, "text");
        assert_eq!(
            fixture.probe("", &format!("cat {path}")).run().ok(),
            content,
            "{path}"
        );
    }
    fixture.write("../notes/file", "text");
    refused(from_home(&fixture, "", "cat notes/file"), DENIED);
    let mut in_aws = fixture.probe("", "ls .");
    in_aws.current_dir(fixture.mkdir("../.aws")).run().ok();
}

#[test]
fn a_secret_behind_a_symlink_is_hidden_under_both_names() {
    let fixture = Fixture::new();
    fixture.write("config/production", "canary");
    fixture.symlink("config/production", ".env");
    assert_eq!(fixture.probe("", "cat .env").run().ok(), "");
    refused(fixture.probe("", "cat config/production"), DENIED);
}

#[test]
fn with_rw_a_secret_cannot_be_changed_or_moved_out_of_the_next_scan() {
    let fixture = Fixture::new();
    fixture.write("apps/web/.env", "canary");
    refused(
        fixture.probe("--cap rw", "write apps/web/.env x"),
        READ_ONLY,
    );
    for step in [
        "remove apps/web/.env",
        "rename apps/web/.env plain",
        "rename apps/web node_modules",
        "rename apps node_modules",
    ] {
        let outcome = fixture.probe("--cap rw", step).run();
        outcome.fails(1, &[BUSY]);
    }
    refused(
        fixture.probe("--cap rw", "link apps/web/.env plain"),
        "cross-device",
    );
    fixture
        .probe("--cap rw", "write new x then rename new apps/web/new")
        .run()
        .ok();
    assert_eq!(fixture.read("apps/web/.env"), "canary");
}

#[test]
fn masking_leaves_no_trace_even_after_a_kill() {
    let fixture = Fixture::new();
    fixture.write("pkg/.env", "canary");
    let list = || fixture.sh("find . -printf '%p %s %C@\\n'").run().ok();
    let before = list();
    let mut session = Session::piped(fixture.probe("--cap rw", "args started then read-line"));
    session.expect("started");
    session.signal(Signal::KILL);
    session.finish();
    assert_eq!(list(), before);
}

#[test]
fn a_secret_made_since_the_last_run_is_masked() {
    let fixture = Fixture::new();
    fixture.mkdir("a/b");
    for round in 0..6 {
        // Long enough for the scan to trust the folders' times, and remember them.
        fixture.probe("", "sleep 30").run().ok();
        fixture.probe("", "").run().ok();
        let path = ["a/b/.env", "a/new/.env.local", ".env"][round % 3];
        let file = fixture.write(path, "canary");
        assert_eq!(fixture.probe("", &format!("cat {path}")).run().ok(), "");
        fs::remove_file(file).unwrap();
    }
}

#[test]
fn the_same_in_a_tree_that_several_threads_check() {
    let fixture = Fixture::new();
    let folder = |index: usize| format!("{:02}/{index:04}", index / 50);
    (0..1100).for_each(|index| _ = fixture.mkdir(folder(index)));
    for index in [0, 63, 64, 500, 1099] {
        fixture.probe("", "sleep 30").run().ok();
        fixture.probe("", "").run().ok();
        let path = folder(index) + "/.env";
        fixture.write(&path, "canary");
        assert_eq!(fixture.probe("", &format!("cat {path}")).run().ok(), "");
    }
}

#[test]
fn a_folder_that_cannot_be_checked_is_closed() {
    let fixture = Fixture::new();
    fixture.write("blind/.env", "canary");
    fixture.sh("chmod 311 blind").run().ok();
    refused(fixture.probe("", "cat blind/.env"), DENIED);
}

#[test]
fn from_home_every_dot_entry_is_denied() {
    let fixture = Fixture::new();
    for path in [
        ".ssh/key",
        ".bash_history",
        ".some-new-tool/token",
        "dotfiles/netrc",
        "notes",
        "project/.gitignore",
    ] {
        fixture.write(fixture.home.join(path), "text");
    }
    fixture.symlink("dotfiles/netrc", "../.netrc");
    for options in ["", "--cap rw", "--cap paths,project,git"] {
        for step in [
            "cat .ssh/key",
            "ls .ssh",
            "cat .bash_history",
            "cat .some-new-tool/token",
            "cat .netrc",
            "cat dotfiles/netrc",
        ] {
            refused(from_home(&fixture, options, step), DENIED);
        }
    }
    assert_eq!(
        from_home(&fixture, "", "cat notes then cat project/.gitignore")
            .run()
            .ok(),
        "texttext"
    );
    assert_eq!(
        from_home(&fixture, "--mount .ssh", "cat .ssh/key")
            .run()
            .ok(),
        "text"
    );
}

#[test]
fn a_mount_of_home_or_above_keeps_its_masks() {
    let fixture = Fixture::new();
    fixture.write("../.ssh/key", "canary");
    fixture.write("../other/.env", "canary");
    for options in ["--mount ..", "--mount ../..:rw"] {
        refused(fixture.probe(options, "cat ../.ssh/key"), DENIED);
        assert_eq!(fixture.probe(options, "cat ../other/.env").run().ok(), "");
    }
}

#[test]
fn a_protected_dotfile_is_no_work_directory_unless_named() {
    let fixture = Fixture::new();
    let folder = fixture.mkdir("../.ssh");
    fixture.write("../.ssh/key", "text");
    fixture
        .probe("", "cat key")
        .current_dir(&folder)
        .run()
        .fails(125, &["protected", "--mount ."]);
    assert_eq!(
        fixture
            .probe("--mount .", "cat key")
            .current_dir(&folder)
            .run()
            .ok(),
        "text"
    );
}

#[test]
fn a_protected_dotfile_cannot_be_moved_off_its_path() {
    let fixture = Fixture::new();
    fixture.write("../.config/gh/hosts.yml", "canary");
    fixture.write("../.ssh/key", "canary");
    refused(from_home(&fixture, "--cap rw", "rename .ssh plain"), BUSY);
    let run = |steps| {
        let mut command = fixture.probe("--cap rw", steps);
        command.current_dir(fixture.home.join(".config"));
        command
    };
    refused(run("cat gh/hosts.yml"), DENIED);
    refused(run("rename gh plain"), BUSY);
    run("write other x").run().ok();
}
