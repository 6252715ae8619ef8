//! Workspaces on an engine.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use super::{On, READ_ONLY, on_each_backend};
use crate::support::registry::real;
use crate::support::{Run, Session, Workspaces, eventually};

on_each_backend!(engines:
    a_workspace_keeps_its_root_and_volumes_and_stops_gracefully,
    a_workspace_command_ends_with_its_caller,
    a_workspace_is_refused_what_an_engine_lacks,
    no_key_detaches_from_a_workspace_command,
);

fn account(on: &On, keys: &str) -> Workspaces {
    let account = Workspaces(On::new(on.backend).fixture);
    account.sh("git init -q").run().ok();
    account.define(&format!(
        "image: {}\n{keys}",
        real::reference("debian:latest")
    ));
    account
}

fn sh(account: &Workspaces, script: &str) -> crate::support::Outcome {
    account.w("run sh -c").arg(script).run()
}

fn a_workspace_keeps_its_root_and_volumes_and_stops_gracefully(on: &On) {
    let account = account(
        on,
        r#"image_setup: ["echo built >/opt/built"]
setup: ["echo once >>/etc/own; echo $API_KEY"]
start: ["trap 'sleep 0.3; echo flushed >>/data/row; exit' TERM; touch /run/lock/up; sleep 600 & wait"]
ready: test -e /run/lock/up
volumes: ["db:/data"]
secrets: [API_KEY]"#,
    );
    account
        .w("up")
        .env("API_KEY", "canary")
        .run()
        .fails(0, &["[secret]"]);
    let script = "cat /opt/built /etc/own; echo $API_KEY; ls /sys/class/net; id -u | grep -cx 0; echo >file; exit 7";
    assert_eq!(
        sh(&account, script).fails(7, &[]).stdout,
        "built\nonce\ncanary\nlo\n0\n"
    );
    assert_eq!(account.read("file"), "\n");
    sh(&account, "touch .git/hooks/new").fails(1, &[READ_ONLY]);
    let inspected = on.ask_engine(&format!("inspect $({} ps -q) || true", on.backend));
    assert!(inspected.contains("boks.workspace") && !inspected.contains("canary"));

    account.w("down").run().ok();
    assert_eq!(
        sh(&account, "cat /etc/own /data/row; echo more >>/etc/own").ok(),
        "once\nflushed\n"
    );
    account.kill_supervisor();
    eventually("it has stopped", || {
        (account.status()["state"] == "stopped").then_some(())
    });
    assert_eq!(sh(&account, "cat /etc/own").ok(), "once\nmore\n");
    account.w("rm").run().ok();
    assert_eq!(
        sh(&account, "cat /etc/own; head -1 /data/row").ok(),
        "once\nflushed\n"
    );
}

fn a_workspace_command_ends_with_its_caller(on: &On) {
    let account = account(on, "");
    let sleepers = || sh(&account, "cat /proc/*/comm | grep -c sleep").stdout;
    sh(&account, "sleep 600 >/dev/null 2>&1 &").ok();
    assert_eq!(sleepers(), "0\n");

    let start = |script: &str| {
        let mut child = account
            .w("run sh -c")
            .arg(script)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.skip_until(b'\n').unwrap();
        (child, output)
    };
    let (mut child, _output) = start("echo; sleep 600");
    assert_eq!(sleepers(), "1\n");
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(sleepers(), "0\n");

    let (mut child, _) = start("while echo; do sleep 0.1; done");
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGPIPE));
}

fn no_key_detaches_from_a_workspace_command(on: &On) {
    let account = account(on, "");
    let mut command = account.w("run sh -c");
    command.arg("stty raw -echo; echo up; head -c 3 | od -An -tx1");
    let mut session = Session::on_terminal(&account, &command);
    session.expect("up\n");
    // Ctrl-P and Ctrl-Q, one key at a time.
    for key in ["\x10", "\x11", "x"] {
        session.send(key);
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    session.expect("10 11 78");
}

fn a_workspace_is_refused_what_an_engine_lacks(on: &On) {
    for (keys, reason) in [
        ("network: { allow_hosts: [a.test] }", "allow list"),
        ("network: { ports: ['auto:80'] }", "outbound"),
        (
            "network: { mode: on, ports: ['auto:80'] }\nidle_timeout: 1h",
            "idle_timeout",
        ),
    ] {
        account(on, keys)
            .w("up")
            .run()
            .fails(125, &[on.backend, reason]);
    }
}

/// Rootless podman's own network needs /dev/net/tun, which not every machine grants. So a script
/// notes what podman is asked, and has it start the container with no network.
#[test]
fn podman_is_asked_for_a_workspaces_network_and_ports() {
    let account = account(
        &On::new("podman"),
        "network: { mode: on, ports: ['auto:3000'] }",
    );
    let (link, asked) = (account.bin.join("podman"), account.home.join("asked"));
    let podman = link.read_link().unwrap();
    std::fs::remove_file(&link).unwrap();
    let script = format!(
        "#!/bin/sh\necho \"$*\" >>{}\nfor word; do shift; case $word in\n\
         --publish=*) ;; --network=private) set -- \"$@\" --network=none;; *) set -- \"$@\" \"$word\";;\n\
         esac; done\nexec {} \"$@\"\n",
        asked.display(),
        podman.display()
    );
    account.script(&link, script);
    assert_eq!(sh(&account, "echo $https_proxy").ok(), "\n");
    let (status, asked) = (account.status(), account.read(asked));
    let host = status["ports"][0]["host"].as_str().unwrap();
    let options = format!("--network=private --publish={host}:3000/tcp");
    assert!(
        host.starts_with("127.0.0.1:") && asked.contains(&options),
        "{asked}"
    );
}
