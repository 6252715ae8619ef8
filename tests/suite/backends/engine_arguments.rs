//! What boks asks of podman and docker, as recorded by stand-ins. `tests/real` has the real ones.

use std::fs;

use super::*;
use crate::support::Session;

const ENGINES: [&str; 2] = ["podman", "docker"];

/// It has every image, and notes what `run` was given.
const STAND_IN: &str = r#"#!/bin/sh
case $2 in
info) echo "$FACTS name=seccomp" ;;
images) echo 0123456789ab ;;
run)
    printf '%s\n' "$@" >"$HOME/args"
    env >"$HOME/own-env"
    for word; do case $word in --env-file=*) cat "${word#*=}" >"$HOME/env-file" ;; esac; done
    echo stand-in ;;
esac
"#;

fn with_stand_ins(script: &str) -> Fixture {
    let fixture = Fixture::new();
    fs::remove_file(fixture.bin.join("podman")).unwrap();
    for engine in ENGINES {
        fixture.script(fixture.bin.join(engine), script);
    }
    fixture
}

#[track_caller]
fn arguments(fixture: &Fixture, mut command: Command) -> Vec<String> {
    assert_eq!(command.run().ok(), "stand-in\n");
    fixture.read("../args").lines().map(String::from).collect()
}

fn starting<'a>(args: &'a [String], start: &str) -> Vec<&'a str> {
    args.iter()
        .filter_map(|arg| arg.strip_prefix(start))
        .collect()
}

#[test]
fn defaults_that_an_engine_could_widen_are_spelled_out() {
    let fixture = with_stand_ins(STAND_IN);
    for engine in ENGINES {
        let args = arguments(
            &fixture,
            fixture.probe(&format!("--backend {engine}"), "pid"),
        );
        let expected = [
            "--rm",
            "--network=none",
            "--read-only",
            "--cap-drop=all",
            "--security-opt=no-new-privileges",
            "--log-driver=none",
            "--pull=never",
            match engine {
                "podman" => "--http-proxy=false",
                _ => "--env=HTTP_PROXY",
            },
        ];
        for option in expected {
            assert!(
                args.iter().any(|arg| arg == option),
                "no {option} in {args:?}"
            );
        }
        assert!(args.ends_with(&["probe".into(), "pid".into()]));
        assert_eq!(
            fs::read_dir(fixture.store().join("runs")).unwrap().count(),
            0
        );
    }
}

#[test]
fn a_terminal_is_asked_for_only_if_every_stream_is_one() {
    let fixture = with_stand_ins(STAND_IN);
    let line = fixture.probe_line("--backend podman", "");
    let mut shell = Session::shell(&fixture);
    for (redirection, is_asked) in [
        ("", true),
        ("| cat", false),
        ("</dev/null", false),
        ("2>err", false),
    ] {
        shell
            .send(&format!("{line} {redirection}\n"))
            .expect("READY> ");
        assert_eq!(
            fixture.read("../args").contains("--tty\n"),
            is_asked,
            "{redirection}"
        );
    }
}

#[test]
fn a_value_is_neither_an_argument_nor_a_setting_of_the_engine() {
    let fixture = with_stand_ins(STAND_IN);
    let image = fixture.probe_image();
    fixture.config(format!(
        "[tools]\nt = {{ image = '{image}', command = 'probe', dotenv = ['.env'] }}"
    ));
    for engine in ENGINES {
        let command = || fixture.boks(["--backend", engine, "-v", "--env", "TYPED=canary", "t"]);
        fixture.write(".env", "CONTAINERS_CONF=canary\n");
        assert!(!command().run().stderr.contains("canary"));
        assert!(!arguments(&fixture, command()).concat().contains("canary"));
        assert!(!fixture.read("../own-env").contains("canary"));
        assert_eq!(fixture.read("../env-file").matches("=canary\n").count(), 2);
        // An env file cannot hold these, so they would have to go through the engine's own.
        for name in ["CONTAINERS_CONF", "CONTAINER_SSHKEY", "GODEBUG"] {
            fixture.write(".env", format!("{name}=\"canary\nmore\"\n"));
            let outcome = command().run().fails(125, &[name, "line break"]);
            assert!(!outcome.stderr.contains("canary"));
        }
    }
}

#[test]
fn ports_need_net_and_are_published_on_loopback_only() {
    let fixture = with_stand_ins(STAND_IN);
    for engine in ENGINES {
        let probe = |options| fixture.probe(&format!("--backend {engine} {options}"), "");
        probe("-p 8000")
            .run()
            .fails(125, &["outbound access", "--cap net"]);
        let args = arguments(&fixture, probe("--cap net -p 8000,81:80,auto:90"));
        let ports = starting(&args, "--publish=");
        assert_eq!(
            ports[..2],
            ["127.0.0.1:8000:8000/tcp", "127.0.0.1:81:80/tcp"]
        );
        assert!(ports[2].starts_with("127.0.0.1:") && ports[2].ends_with(":90/tcp"));
        assert_ne!(starting(&args, "--network="), ["host"]);
        assert_eq!(
            starting(&arguments(&fixture, probe("--cap net")), "--network="),
            ["host"]
        );
    }
}

#[test]
fn what_an_engine_lacks_is_refused_if_asked_for_and_dropped_if_only_declared() {
    let fixture = with_stand_ins(STAND_IN);
    for option in ["--allow-host example.org", "--forward 5432"] {
        let mut command = fixture.probe(&format!("--backend podman {option}"), "");
        command.run().fails(
            125,
            &["the podman backend cannot", "command line", "--cap net"],
        );
    }
    let labels = serde_json::json!({ "sh.boks.subcommand-ports": r#"{"serve": ["8000"]}"# });
    let image = crate::support::oci::Image::probe().set("Labels", labels);
    let image = image.layout(&fixture, "labelled");
    let serve = |options| {
        fixture.sh(&format!(
            "boks --backend podman {options} --image {image} probe serve"
        ))
    };
    let args = arguments(&fixture, serve(""));
    assert_eq!(
        (starting(&args, "--network="), starting(&args, "--publish=")),
        (vec!["none"], vec![])
    );
    assert_eq!(
        starting(&arguments(&fixture, serve("--cap net")), "--publish=").len(),
        1
    );

    let mut bytes = fixture.probe("--backend podman", "args");
    bytes.arg(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xff"));
    bytes.run().fails(125, &["not UTF-8"]);
}

#[test]
fn an_engine_in_a_virtual_machine_has_no_agent_no_host_tools_and_no_host_network() {
    let fixture = with_stand_ins(STAND_IN);
    let _agent = std::os::unix::net::UnixListener::bind(fixture.home.join("agent")).unwrap();
    let image = fixture.probe_image();
    let entry = format!(
        r#"{{"tools": {{"declared": {{"image": "{image}", "command": "probe", "capabilities": ["net", "ssh-agent"]}}}}}}"#
    );
    fixture.write(fixture.store().join("index/index.json"), entry);
    fixture.config("[global]\nindex_url = 'http://127.0.0.1:1/index.json'");
    let command = |facts: &str, line: &str| {
        let mut command = fixture.sh(&format!("boks --backend docker --offline {line}"));
        command
            .env("FACTS", facts)
            .env("SSH_AUTH_SOCK", fixture.home.join("agent"));
        command
    };
    let args = arguments(&fixture, command("Debian", "declared"));
    assert!(args.concat().contains("ssh-agent.sock"));
    let args = arguments(&fixture, command("Docker Desktop", "declared"));
    assert!(!args.concat().contains("ssh-agent.sock"));
    assert_eq!(starting(&args, "--network="), ["bridge"]);
    for (line, reason) in [
        ("--cap ssh-agent declared", "SSH agent"),
        ("probe@host", "host's own programs"),
    ] {
        command("Docker Desktop", line).run().fails(125, &[reason]);
    }
}

#[test]
fn a_mount_below_the_work_directory_is_made_read_only_by_name() {
    let fixture = with_stand_ins(STAND_IN);
    let below = fixture.mkdir("a b").display().to_string();
    let scene = format!("unshare then mount none '{below}' tmpfs then exec");
    let args = arguments(
        &fixture,
        fixture.after(&scene, &fixture.probe("--backend podman", "")),
    );
    assert!(args.contains(&format!(
        "--mount=type=bind,source={below},target={below},readonly"
    )));
}

#[test]
fn a_missing_engine_or_a_stopped_machine_is_named() {
    let stopped = "#!/bin/sh\necho 'Cannot connect to Podman. Please verify your connection to the Linux system' >&2\n\
                   echo 'Error: unable to connect to Podman socket: connection refused' >&2; exit 125";
    let fixture = with_stand_ins(stopped);
    let command = || fixture.probe("--backend podman", "");
    command().run().fails(
        125,
        &[
            "connection refused",
            "podman machine start",
            "podman machine init",
        ],
    );
    fs::remove_file(fixture.bin.join("podman")).unwrap();
    without_engines(&fixture, command())
        .run()
        .fails(125, &["not on PATH", "install podman"]);
}

#[test]
fn a_stopped_docker_daemon_is_named() {
    // As Docker 20.10's client does.
    let stopped = "#!/bin/sh\ncase $2 in info) echo 'template: indirection through nil pointer';;\n\
                   *) echo 'Cannot connect to the Docker daemon';; esac >&2; exit 1";
    let fixture = with_stand_ins(stopped);
    let outcome = fixture.probe("--backend docker", "").run();
    outcome.fails(125, &["Cannot connect to the Docker daemon"]);
}

#[test]
fn auto_turns_to_podman_only_where_namespaces_are_refused() {
    let fixture = with_stand_ins(STAND_IN);
    assert_eq!(fixture.probe("", "args native").run().ok(), "native\n");
    fixture.probe("", "exit 125").run().fails(125, &[]);
    for scene in [like_docker(), refusing(libc::SYS_fsopen, libc::EACCES)] {
        let run = |options| {
            fixture
                .after(&scene, &fixture.probe(options, "args native"))
                .run()
        };
        assert_eq!(run("").ok(), "stand-in\n");
        assert!(run("--explain").ok().contains("backend    podman"));
        run("--backend native").fails(125, &["hint"]);
        let doctor = fixture
            .after(&scene, &fixture.boks(["--doctor"]))
            .run()
            .ok();
        assert!(doctor.ends_with("Tools run on the podman backend.\n"));
    }
}
