//! Tools under their own names.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use super::{set_tool, with_tool};
use crate::support::{Fixture, Run};

fn shim_dir(fixture: &Fixture) -> PathBuf {
    fixture.home.join(".local/share/boks/bin")
}

/// A shell command with the shims first on PATH.
fn with_shims(fixture: &Fixture, script: &str) -> Command {
    fixture.sh(&format!(
        "PATH={}:$PATH; {script}",
        shim_dir(fixture).display()
    ))
}

#[test]
fn a_shim_is_a_link_that_runs_the_tool_sandboxed() {
    let fixture = with_tool("[tools.variant]\nalias = 'tool'\ncommand = 'probe args first'");
    let installed = with_shims(&fixture, "boks -i tool variant").run();
    assert!(
        installed.status.success() && !installed.stderr.contains("PATH"),
        "{installed:?}"
    );
    assert_eq!(
        fs::read_link(shim_dir(&fixture).join("tool")).unwrap(),
        fixture.bin.join("boks")
    );

    let run = with_shims(&fixture, "variant --help --cap rw").run();
    assert_eq!(
        (&*run.stdout, &*run.stderr),
        ("first\n--help\n--cap\nrw\n", "")
    );
    with_shims(&fixture, "tool write a x")
        .run()
        .fails(1, &["Read-only"]);
    with_shims(&fixture, "BOKS_ARGS='--cap rw' tool write a x")
        .run()
        .ok();
    with_shims(&fixture, "tool exit 42").run().fails(42, &[]);
}

#[test]
fn a_shim_keeps_its_version_and_never_finds_itself() {
    let fixture = with_tool("[global]\nfallback_registry = ''");
    fixture.boks(["-i", "probe@host", "sh@host"]).run().ok();
    assert_eq!(with_shims(&fixture, "probe args one").run().ok(), "one\n");
    assert_eq!(
        with_shims(&fixture, "sh -c 'echo $HOME'").run().ok(),
        "/boks/home\n"
    );
    let killed = with_shims(&fixture, "exec sh -c 'kill -TERM $$'").run();
    assert_eq!(killed.status.signal(), Some(libc::SIGTERM));

    fixture.config("tools.probe = { image = 'host', command = 'probe args entry' }");
    fixture.boks(["-i", "probe"]).run().ok();
    assert!(!fixture.home.join(".local/share/boks/pins/probe").exists());
    assert_eq!(with_shims(&fixture, "probe").run().ok(), "entry\n");
}

#[test]
fn a_shim_survives_an_upgrade() {
    let fixture = with_tool("");
    let upgrade = "mkdir ../$V && cp -L $B ../$V/boks && ln -sf $HOME/$V/boks $B && rm -rf ../$OLD";
    let upgrade = |version, old| {
        let mut script = fixture.sh(upgrade);
        script
            .env("B", fixture.bin.join("boks"))
            .env("V", version)
            .env("OLD", old)
            .run()
            .ok()
    };
    upgrade("v1", "v0");
    fixture.boks(["-i", "tool"]).run().ok();
    upgrade("v2", "v1");
    assert_eq!(
        with_shims(&fixture, "tool args still").run().ok(),
        "still\n"
    );
}

#[test]
fn a_file_that_is_not_a_shim_is_left_alone() {
    let fixture = with_tool("");
    let folder = shim_dir(&fixture);
    fixture.write(folder.join("probe"), "mine");
    fixture.symlink("/nowhere", folder.join("sh"));
    for tool in ["probe@host", "sh@host"] {
        fixture
            .boks(["-i", "tool", tool])
            .run()
            .fails(125, &["is not a shim"]);
        fixture
            .boks(["--uninstall", tool])
            .run()
            .fails(125, &["is not a shim"]);
    }
    assert_eq!(fixture.read(folder.join("probe")), "mine");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

#[test]
fn what_could_not_work_is_not_installed() {
    let fixture = with_tool("[global]\nfallback_registry = ''\n[groups]\nall = ['tool']");
    let cases: &[(&[&str], &str)] = &[
        (&["-i", "unheard-of"], "[tools]"),
        (&["-i", "all"], "is a group"),
        (&["-i", "boks@host"], "boks's own"),
        (&["-i", "../up@host"], "absolute path"),
        (&["--cap", "net", "-i", "tool"], "alias"),
    ];
    for (args, phrase) in cases {
        fixture.boks(*args).run().fails(125, &[phrase]);
    }
    assert!(!shim_dir(&fixture).exists());
}

#[test]
fn installing_says_when_the_shim_would_not_be_found() {
    let fixture = with_tool("");
    fixture
        .boks(["-i", "tool"])
        .run()
        .fails(0, &["is not on PATH", "export PATH="]);
    let behind = format!(
        "PATH=$PATH:{}; boks -i probe@host",
        shim_dir(&fixture).display()
    );
    fixture
        .sh(&behind)
        .run()
        .fails(0, &["bin/probe comes before the shim"]);
}

#[test]
fn uninstalling_removes_the_shim_from_the_configured_folder() {
    let fixture = Fixture::new();
    set_tool(&fixture, "[global]\nshim_dir = '~/my bin'");
    let shim = fixture.home.join("my bin/tool");
    fixture.boks(["--install", "tool@host"]).run().ok();
    assert_eq!(fixture.command(&shim).args(["args", "a"]).run().ok(), "a\n");
    fixture.boks(["--uninstall", "tool"]).run().ok();
    assert!(shim.symlink_metadata().is_err());
    fixture
        .boks(["--uninstall", "tool"])
        .run()
        .fails(125, &["has no shim"]);
}
