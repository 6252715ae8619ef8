//! Building a package environment, and starting from one.

use std::process::Command;

use crate::start::{self, ROUNDS};
use crate::support::registry::{index, real};
use crate::support::{Fixture, Run};
use crate::timing::{median, medians, milliseconds};

const BUILDS: usize = 5;

pub fn report() {
    let fixture = start::account();
    let entry = |name, image: &str, keys| {
        format!("[tools.{name}]\nimage = '{image}'\ncommand = '/usr/bin/true'\n{keys}\n")
    };
    let debian = "debian:trixie-slim";
    let entries = [
        entry("t", debian, ""),
        entry("p", "python:3.14-slim", "provider = 'pip'"),
        entry("n", "python:3.14-slim", "provider = 'npm'"),
        entry("a", debian, "packages = ['apt:ripgrep']"),
    ];
    index::configure(&fixture, &entries.concat());
    fixture.write("requirements.txt", "requests\n");
    starts(&fixture);
    builds(&fixture);
}

fn starts(fixture: &Fixture) {
    let bash = format!(
        "--image {} bash -c :",
        real::reference("library/debian:trixie-slim")
    );
    println!(
        "Warm start with more than the image: medians of {ROUNDS}, in turn with the plain start"
    );
    for (name, line, plain) in [
        ("apt packages", "a", "t"),
        ("pip packages", "p:requests", "p"),
        ("a requirements file", "-e @pip:requirements.txt p", "p"),
        ("npm packages", "n:lodash", "n"),
        ("bash with coreutils", "bash -c :", &bash),
        ("rg and jq composed", "-e rg,jq t", "t"),
        (
            "coreutils composed into jq",
            "-e coreutils jq -n 1",
            "jq -n 1",
        ),
    ] {
        let boks = |line: &str| fixture.boks(line.split(' '));
        for line in [line, plain] {
            boks(line).run().ok();
        }
        let [more, plain] = medians(ROUNDS, [&|| boks(line), &|| boks(plain)]);
        println!(
            "  {name:32}{more:7.2} ms, {:.2} of {plain:.2} ms",
            more / plain
        );
    }
}

/// The package manager runs in a sandbox on the same image, so that only boks's own share differs.
/// It writes to the same disk, and neither side has a cache.
fn builds(fixture: &Fixture) {
    println!("Building an environment: medians of {BUILDS}, in turn with the package manager");
    let pip = "PYTHONUSERBASE=$PWD pip install -q --user --break-system-packages --no-cache-dir \
               --disable-pip-version-check --no-warn-script-location requests";
    let npm = "echo {} >package.json; npm install --silent --no-audit --no-update-notifier lodash";
    for (name, tool, script) in [
        ("pip requests", "p:requests", pip),
        ("npm lodash", "n:lodash", npm),
    ] {
        compare(fixture, name, tool, || {
            fixture.sh("rm -rf ../target").run().ok();
            let mut own = fixture.boks([
                "--cap",
                "net,rw",
                "--image",
                "python:3.14-slim",
                "sh",
                "-c",
                script,
            ]);
            own.current_dir(fixture.mkdir("../target"));
            own
        });
    }
    // apt needs a root of its own, and more ids than one: a real chroot.
    let (image, copy) = (
        fixture.stored_root("docker.io/library/debian:trixie-slim"),
        fixture.root().join("chroot"),
    );
    let as_root = |script: String| {
        let mut command = Command::new(if rustix::process::geteuid().is_root() {
            "env"
        } else {
            "sudo"
        });
        command.args(["sh", "-ec", &script]);
        command
    };
    let (image, copy) = (image.display(), copy.display());
    compare(fixture, "apt ripgrep", "a", || {
        let prepare = format!(
            "rm -rf {copy}; cp -a --no-preserve=ownership {image} {copy}; cp /etc/resolv.conf /etc/hosts {copy}/etc
             rm -f {copy}/dev/null; mknod -m 666 {copy}/dev/null c 1 3; sync -f {copy}"
        );
        as_root(prepare).run().ok();
        as_root(format!(
            "chroot {copy} sh -c 'apt-get update -qq -o Acquire::Languages=none && \
             apt-get install -qq --no-install-recommends -o Dpkg::Use-Pty=false ripgrep' 2>&1"
        ))
    });
    as_root(format!("rm -rf {copy}")).run().ok();
}

fn compare(fixture: &Fixture, name: &str, tool: &str, own: impl Fn() -> Command) {
    let round = |_| {
        let theirs = milliseconds(&mut own());
        fixture
            .sh("boks --clean; rm -rf ~/.local/share/boks/locks; sync -f .")
            .run()
            .ok();
        (milliseconds(&mut fixture.boks(["-q", tool])), theirs)
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..BUILDS).map(round).unzip();
    let [ours, theirs] = [ours, theirs].map(median);
    println!(
        "  {name:32}{ours:7.0} ms, {:.2} of {theirs:.0} ms",
        ours / theirs
    );
}
