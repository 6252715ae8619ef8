//! `TOOL@host`.

use super::*;
use crate::support::Fixture;

#[test]
fn the_hosts_tool_runs_with_no_image_and_the_same_limits() {
    let fixture = Fixture::new();
    fixture.write("file", "TODO\n");
    fixture.write(".env", "TODO canary\n");
    assert_eq!(
        fixture.boks(["grep@host", "-rn", "TODO", "."]).run().ok(),
        "./file:1:TODO\n"
    );
    fixture
        .boks(["touch@host", "new"])
        .run()
        .fails(1, &[READ_ONLY]);
    fixture
        .boks(["--cap", "rw", "touch@host", "new"])
        .run()
        .ok();
    fixture
        .boks(["no-such-tool@host"])
        .run()
        .fails(127, &["not on PATH"]);
}

#[test]
fn only_the_harmless_parts_of_etc_are_there() {
    let fixture = Fixture::new();
    let names = fixture.boks(["ls@host", "/etc", "/"]).run().ok();
    for name in ["shadow", "ssh", "apt", "machine-id", "fstab", "root", "opt"] {
        assert!(names.lines().all(|line| line != name), "{name} in {names}");
    }
    assert!(
        !fixture
            .boks(["cat@host", "/etc/passwd"])
            .run()
            .ok()
            .contains("daemon")
    );
}

#[test]
fn a_tool_installed_elsewhere_brings_its_installation_and_no_more() {
    let fixture = Fixture::new();
    fixture.write("../prefix/lib/data", "data");
    fixture.write("../prefix/etc/token", "canary");
    fixture.write("../.cargo/credentials.toml", "canary");
    fixture.write("../.cargo/bin/beside", "canary");
    for path in ["../prefix/bin/one", "../.cargo/bin/two"] {
        fixture.script(path, "#!/bin/sh\nexec cat \"$(dirname \"$0\")/$1\"\n");
    }
    let run = |tool, file| {
        let path = format!(
            "{0}/prefix/bin:{0}/.cargo/bin:/usr/bin:/bin",
            fixture.home.display()
        );
        fixture.boks([tool, file]).env("PATH", path).run()
    };
    assert_eq!(run("one@host", "../lib/data").ok(), "data");
    run("one@host", "../etc/token").fails(1, &[ABSENT]);
    run("two@host", "two").ok();
    run("two@host", "beside").fails(1, &[ABSENT]);
    run("two@host", "../credentials.toml").fails(1, &[ABSENT]);
}

#[test]
fn a_failed_pull_suggests_the_installed_tool_but_never_runs_it() {
    let fixture = Fixture::new();
    fixture.config("[tools]\necho = 'oci:/absent'");
    assert_eq!(
        fixture
            .boks(["echo", "ran"])
            .run()
            .fails(125, &["echo@host"])
            .stdout,
        ""
    );
}
