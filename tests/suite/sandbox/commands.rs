//! Which command runs, what it is given, and how boks reports its end.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::support::oci::{Image, Layer};
use crate::support::{Fixture, Run};

#[test]
fn the_exit_status_is_the_tools_and_boks_adds_no_output() {
    let fixture = Fixture::new();
    for code in [0, 1, 2, 42, 125, 255] {
        let outcome = fixture
            .probe("", &format!("exit {code}"))
            .run()
            .fails(code, &[]);
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
    }
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let fixture = Fixture::new();
    let words: [&[u8]; 8] = [
        b"--help",
        b"--",
        b"",
        b"a b",
        b"\xff\xfe",
        b"--cap",
        b"$HOME",
        b"-v",
    ];
    let mut command = fixture.probe("", "args");
    let output = command.args(words.map(OsStr::from_bytes)).output().unwrap();
    assert_eq!(output.stdout, [words.join(&b'\n'), b"\n".into()].concat());
}

#[test]
fn a_missing_command_is_127_and_one_that_cannot_run_is_126() {
    let fixture = Fixture::new();
    let layer = Layer::new()
        .file("bin/plain", "")
        .executable("bin/garbage", "garbage")
        .executable("bin/script", "#!/bin/absent\n");
    let image = Image::probe().layer(layer).layout(&fixture, "image");
    let run = |name| fixture.boks(["--image", &image, name]).run();
    run("absent").fails(127, &["absent", "no such command", "hint:"]);
    run("plain").fails(126, &["permission denied", "hint:"]);
    run("garbage").fails(126, &["not a program for this machine"]);
    run("script").fails(126, &["interpreter"]);
}

#[test]
fn bad_input_is_125_with_the_cause_and_a_fix() {
    let fixture = Fixture::new();
    fixture.config("[global]\nfallback_registry = ''");
    let run = |words: &[&str]| fixture.boks(words).run();
    run(&["no-such-tool"]).fails(125, &["no-such-tool", "hint:"]);
    run(&["--image", "Not A Reference", "ls"]).fails(125, &["Not A Reference"]);
    run(&["--cap", "write", "ls"]).fails(125, &["write", "rw"]);
    run(&[]).fails(125, &["usage"]);
}

#[test]
fn without_a_command_the_images_own_runs() {
    let fixture = Fixture::new();
    let none: [&str; 0] = [];
    let image = |name, entrypoint: &[&str], cmd: &[&str]| {
        let image = Image::probe().set("Entrypoint", entrypoint).set("Cmd", cmd);
        format!("{name} = '{}'\n", image.layout(&fixture, name))
    };
    let entries = [
        image("both", &["probe", "args"], &["default"]),
        image("cmd", &none, &["probe", "args", "default"]),
        image("neither", &none, &none),
    ];
    fixture.config(format!("[tools]\n{}", entries.concat()));
    assert_eq!(fixture.boks(["both"]).run().ok(), "default\n");
    assert_eq!(fixture.boks(["both", "x"]).run().ok(), "x\n");
    assert_eq!(fixture.boks(["cmd"]).run().ok(), "default\n");
    assert_eq!(fixture.boks(["cmd", "args", "x"]).run().ok(), "x\n");
    fixture
        .boks(["neither"])
        .run()
        .fails(125, &["neither ENTRYPOINT nor CMD"]);
}

#[test]
fn explain_shows_the_plan_but_runs_nothing_and_shows_no_value() {
    let fixture = Fixture::new();
    fixture.write(".env", "KEY=canary");
    let options = "--explain --cap rw,net --env TOKEN=canary";
    let text = fixture.probe(options, "write made x").run().ok();
    for phrase in [
        "probe write made x",
        "TOKEN",
        ".env",
        "the host's",
        "base + sockets",
    ] {
        assert!(text.contains(phrase), "no {phrase:?} in {text}");
    }
    let json = fixture.probe(&format!("{options} --json"), "").run().ok();
    assert!(!text.contains("canary") && !json.contains("canary"));
    assert!(!fixture.work.join("made").exists());

    let plan: Value = serde_json::from_str(&json).unwrap();
    let mounts = plan["mounts"].as_array().unwrap();
    let workdir = mounts
        .iter()
        .find(|mount| mount["path"] == json!(fixture.work));
    assert_eq!(workdir.unwrap()["access"], "writable");
    assert_eq!(plan["masks"][0]["path"], json!(fixture.work.join(".env")));
}
