//! The landlock backend, always on a machine that refuses user namespaces.
//!
//! `tests/old-kernel` runs these on Linux 6.1 too.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::*;
use crate::support::oci::{Image, Layer};
use crate::support::{Session, eventually};

fn confined(fixture: &Fixture, mut command: Command) -> Command {
    fixture.after(&like_docker(), command.env("BOKS_BACKEND", "landlock"))
}

/// `boks OPTIONS probe@host STEPS`.
fn host(fixture: &Fixture, options: &str, steps: &str) -> Command {
    let words = shlex::split(&format!("{options} probe@host {steps}")).unwrap();
    confined(fixture, fixture.boks(words))
}

fn abi() -> usize {
    boks::sys::landlock::abi()
}

#[test]
fn host_tools_and_static_image_tools_read_the_work_directory_and_nothing_else() {
    let fixture = Fixture::new();
    fixture.write("src/main.rs", "// TODO\n");
    fixture.write(".env.example", "sample");
    let secrets = [".env", "src/deep/.env.local", "../outside"];
    for secret in secrets {
        fixture.write(secret, "canary TODO");
    }
    fixture.symlink("../outside", "link");
    let grep = fixture.boks(["grep@host", "-rs", "TODO", "src/main.rs", "."]);
    let found = confined(&fixture, grep).run();
    assert_eq!(found.stdout, "src/main.rs:// TODO\n./src/main.rs:// TODO\n");

    let both = |steps: &str| {
        let from_image = confined(&fixture, fixture.probe("", steps));
        [host(&fixture, "", steps), from_image]
    };
    for mut command in both("cat .env.example then ls src then cwd") {
        let expected = format!("sampledeep\nmain.rs\n{}\n", fixture.work.display());
        assert_eq!(command.run().ok(), expected);
    }
    for path in secrets.into_iter().chain(["link"]) {
        for command in both(&format!("cat {path}")) {
            refused(command, DENIED);
        }
        let mut granted = host(
            &fixture,
            "--mount ../outside --mount .env --mount src/deep/.env.local",
            &format!("cat {path}"),
        );
        assert_eq!(granted.run().ok(), "canary TODO");
    }
    refused(host(&fixture, "", "ls .."), DENIED);
}

#[test]
fn a_secret_stays_unreadable_where_a_wider_grant_covers_the_project() {
    let fixture = Fixture::new();
    fixture.write(".env", "canary");
    fixture.write("file", "content");
    // As in the many images that keep the project in /usr/src/app.
    let scene = format!(
        "unshare then mount {} /usr/src none bind then exec",
        fixture.home.display()
    );
    let script = "cd /usr/src/project && boks --backend landlock probe@host cat file then cat .env";
    let outcome = fixture.after(&scene, &fixture.sh(script)).run();
    assert_eq!(outcome.fails(1, &[DENIED]).stdout, "content");
}

#[test]
fn nothing_can_be_changed_without_rw() {
    let fixture = Fixture::new();
    let file = fixture.write("file", "content");
    let before = fs::metadata(&file).unwrap();
    let call = |call, args| format!("syscall {call} {args}");
    let (truncating, times) = (
        call(libc::SYS_openat, "-100 =file 0x200"),
        call(libc::SYS_utimensat, "-100 =file 0 0"),
    );
    for (steps, error) in [
        ("write file x", DENIED),
        ("write new x", DENIED),
        ("remove file", DENIED),
        ("rename file other", DENIED),
        ("mkdir folder", DENIED),
        ("symlink file link", DENIED),
        ("chmod file 600", NOT_PERMITTED),
        (&truncating, DENIED),
        (&call(libc::SYS_truncate, "=file 0"), DENIED),
        (&times, NOT_PERMITTED),
    ] {
        refused(host(&fixture, "", steps), error);
    }
    let mut through_stdin = host(&fixture, "", "cat /dev/stdin then write /dev/stdin x");
    through_stdin.stdin(fs::File::open(&file).unwrap());
    assert_eq!(through_stdin.run().fails(1, &[DENIED]).stdout, "content");
    let after = fs::metadata(&file).unwrap();
    assert_eq!(fixture.read("file"), "content");
    assert_eq!(after.permissions(), before.permissions());
    assert_eq!(after.modified().unwrap(), before.modified().unwrap());

    let steps =
        format!("write file x then chmod file 600 then {times} then mkdir a then rename file a/b");
    host(&fixture, "--cap rw", &steps).run().ok();
    assert_eq!(fixture.read("a/b"), "x");
    refused(host(&fixture, "--cap rw", "write ../outside x"), DENIED);
}

#[test]
fn rw_is_refused_over_a_protected_path() {
    for protected in [".env", "deep/.env", ".git/config", ".boksrc"] {
        let fixture = Fixture::new();
        fixture.write(protected, "");
        fixture.mkdir("out");
        let outcome = host(&fixture, "--cap rw", "args started").run();
        let outcome = outcome.fails(125, &["still protect", "--mount FOLDER:rw"]);
        assert_eq!(outcome.stdout, "");
        host(&fixture, "--mount out:rw", "write out/file x")
            .run()
            .ok();
    }
}

#[test]
fn no_listener_hears_anything_without_its_grant() {
    let fixture = Fixture::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(fixture.work.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(fixture.work.join("datagram")).unwrap();
    fixture.own(&fixture.work);
    for steps in [
        format!("connect {}", tcp.local_addr().unwrap()),
        format!("udp {}", udp.local_addr().unwrap()),
    ] {
        refused(host(&fixture, "", &steps), NOT_PERMITTED);
        host(&fixture, "--cap net", &steps).run().ok();
    }
    for steps in ["unix stream", "unix-datagram datagram"] {
        let error = if abi() >= 9 { DENIED } else { NOT_PERMITTED };
        refused(host(&fixture, "--cap net", steps), error);
        fixture.sh(&format!("probe {steps}")).run().ok();
    }
    let mut agent = host(&fixture, "--cap ssh-agent", "unix stream");
    let outcome = agent.env("SSH_AUTH_SOCK", "stream").run();
    match abi() {
        9.. => drop(outcome.ok()),
        _ => drop(outcome.fails(125, &["SSH agent", "Linux 7.1"])),
    }
    // The pair gets as far as having nowhere to put its descriptors.
    let pair = |kind| {
        host(
            &fixture,
            "",
            &format!("syscall {} 1 {kind} 0 0", libc::SYS_socketpair),
        )
    };
    refused(pair(libc::SOCK_STREAM), "Bad address");
    let error = if abi() >= 9 {
        "Bad address"
    } else {
        NOT_PERMITTED
    };
    refused(pair(libc::SOCK_DGRAM), error);
}

#[test]
fn what_needs_a_network_of_its_own_is_refused() {
    let fixture = Fixture::new();
    for option in ["-p 8000", "--allow-host example.org", "--forward 5432"] {
        let outcome = host(&fixture, option, "args started").run();
        let outcome = outcome.fails(125, &["landlock backend cannot", "--cap net"]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn home_and_the_temporary_folder_are_private_and_gone_afterwards() {
    let fixture = Fixture::new();
    let (shared, dotfile) = (
        fixture.mkdir("../common"),
        fixture.write("../.toolrc", "settings"),
    );
    let canary = fixture.write(shared.join("canary"), "");
    fixture.config("[tools]\nt = { image = 'host', command = 'sh', dotfiles = [{ path = '~/.toolrc', kind = 'file', readonly = true }] }");
    let sh = |script: &str| {
        let mut command = confined(&fixture, fixture.boks(["t", "-c", script]));
        command
            .env("TMPDIR", &shared)
            .env("HOST_ONLY", "canary")
            .run()
    };
    let script =
        "echo a >~/a && echo b >$TMPDIR/b && cat ~/a $TMPDIR/b ~/.toolrc && echo $HOST_ONLY";
    assert_eq!(sh(script).ok(), "a\nb\nsettings\n");
    sh("echo x >~/.toolrc").fails(2, &[DENIED]);
    sh(&format!("cat {}", canary.display())).fails(1, &[DENIED]);
    sh("ls /tmp").fails(2, &[DENIED]);
    assert_eq!(fixture.read(dotfile), "settings");
    assert_eq!(fs::read_dir(&shared).unwrap().count(), 1);
}

#[test]
fn an_image_that_needs_its_own_root_never_runs_on_the_hosts_files() {
    let fixture = Fixture::new();
    let programs = Layer::new()
        .executable("bin/script", "#!/bin/sh\necho started\n")
        .executable("bin/dynamic", fs::read("/bin/echo").unwrap());
    let image = Image::probe().layer(programs).layout(&fixture, "image");
    // From the root, the host's loader and shell are within the work directory.
    for cwd in [fixture.work.as_path(), "/usr".as_ref()] {
        let run = |words: &[&str]| {
            let mut command = fixture.boks([&["--image", &image], words].concat());
            command.current_dir(cwd);
            confined(&fixture, command).run()
        };
        for program in ["script", "dynamic"] {
            let outcome = run(&[program, "started"]).fails(126, &["static programs", "@host"]);
            assert_eq!(outcome.stdout, "");
        }
        run(&["probe", "run", "/bin/sh"]).fails(1, &[DENIED]);
        run(&["missing"]).fails(127, &["no such command"]);
        assert_eq!(
            run(&["probe", "run", "probe", "args", "child"]).ok(),
            "child\n"
        );
    }
}

#[test]
fn other_processes_are_out_of_reach_as_far_as_the_kernel_allows() {
    let fixture = Fixture::new();
    let mut neighbour = Session::piped(fixture.sh("exec probe args up then read-line"));
    neighbour.expect("up");
    let pid = neighbour.pid().as_raw_pid();
    let limit = format!("syscall {} {pid} 7 0 0", libc::SYS_prlimit64);
    for (steps, error) in [
        (format!("cat /proc/{pid}/environ"), DENIED),
        (format!("cat /proc/{pid}/cmdline"), DENIED),
        (limit, NOT_PERMITTED),
    ] {
        refused(host(&fixture, "--cap ptrace", &steps), error);
        fixture.sh(&format!("probe {steps}")).run().ok();
    }
    let signal = host(&fixture, "", &format!("kill {pid} 0")).run();
    let explained = host(&fixture, "--explain", "").run().ok();
    assert_eq!(signal.status.success(), abi() < 6, "{signal:?}");
    assert_eq!(explained.contains("can signal your other"), abi() < 6);
    assert!(explained.contains("the names, sizes and times"));
}

#[test]
fn root_keeps_no_capability() {
    let fixture = Fixture::new();
    let command = fixture.probe("--backend landlock", "cat /proc/self/status");
    let status = fixture.after("unshare root then exec", &command).run().ok();
    for line in ["Uid:\t0", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"] {
        assert!(status.contains(line), "{status}");
    }
}

#[test]
fn statuses_and_signals_pass_and_a_daemon_does_not_survive() {
    let fixture = Fixture::new();
    host(&fixture, "", "exit 7").run().fails(7, &[]);
    assert_eq!(
        host(&fixture, "", "raise 15").run().status.signal(),
        Some(15)
    );
    let has_ended = |pid: &str| !std::path::Path::new("/proc").join(pid.trim()).exists();

    let mut session = Session::piped(host(&fixture, "", "trap 15 then pid then read-line"));
    let pid = session.expect("\n");
    session.signal(Signal::TERM);
    session.expect("got 15");
    session.signal(Signal::KILL);
    eventually("the tool ends with boks", || {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"));
        (has_ended(&pid) || stat.is_ok_and(|stat| stat.contains(") Z "))).then_some(())
    });

    let script = "setsid sh -c 'sleep 1000 & echo $! >pid; wait' & until [ -s pid ]; do :; done";
    let daemon = fixture.boks(["--cap", "rw", "sh@host", "-c", script]);
    confined(&fixture, daemon).run().ok();
    assert!(has_ended(&fixture.read("pid")));
}

/// Takes the tool's `cwd` and `pid` lines, and waits for its boks, which may be slower off the mark.
fn await_tool(session: &mut Session) -> String {
    session.expect("home/project");
    session.expect("\n");
    let pid = session.expect("\n").trim().to_owned();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let boks = status.lines().find_map(|line| line.strip_prefix("PPid:\t"));
    // SIGCHLD and the three stop signals.
    eventually("boks watches for signals", || {
        let status = fs::read_to_string(format!("/proc/{}/status", boks?)).unwrap();
        status.contains("SigBlk:\t0000000000390000").then_some(())
    });
    pid
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    let fixture = Fixture::new();
    let mut shell = Session::shell(&fixture);
    let tool = "boks --backend landlock probe@host";
    shell
        .send(&format!("{tool} pid then raise 20 then cwd\n"))
        .expect("Stopped");
    shell.send("fg\n").expect("home/project");
    await_tool(shell.send(&format!(
        "{tool} trap 18 then cwd then pid then read-line then exit 7\n"
    )));
    // In quick succession, so that some come before boks has woken from the last.
    for _ in 0..100 {
        shell.send("\x1a").expect("Stopped");
        shell.expect("READY> ");
        shell.send("fg\n").expect("got 18");
    }
    assert!(!shell.send("line\n").expect("READY> ").contains("got"));
    shell.send("echo status $?\n").expect("status 7");
    shell
        .send(&format!("{tool} cwd then sleep 600000\n"))
        .expect("home/project");
    shell.send("\x03").expect("READY> ");
    shell.send("echo status $?\n").expect("status 130");
}

#[test]
fn ctrl_z_stops_the_job_only_once_the_tool_has_stopped() {
    let fixture = Fixture::new();
    let mut shell = Session::shell(&fixture);
    let boks = "boks --backend landlock";
    await_tool(shell.send(&format!(
        "{boks} probe@host trap 20 then cwd then pid then read-line\n"
    )));
    shell.send("\x1a").expect("got 20");
    assert!(!shell.send("line\n").expect("READY> ").contains("Stopped"));
    shell.send("echo status $?\n").expect("status 0");

    // As nano and top do, once they have put the terminal in order.
    fixture.write(
        "editor",
        "trap 'sleep 0.1; echo tidied; kill -STOP $$; exit 7' TSTP; pwd; echo $$; read _",
    );
    await_tool(shell.send(&format!("{boks} sh@host editor\n")));
    assert!(shell.send("\x1a").expect("Stopped").contains("tidied"));
    shell.send("fg; echo status $?\n").expect("status 7");
}

#[test]
fn stopping_and_continuing_boks_alone_reaches_the_tool() {
    use std::os::unix::process::CommandExt;

    let fixture = Fixture::new();
    let mut command = host(&fixture, "", "trap 18 then cwd then pid then read-line");
    // The kernel ignores the signal in a group that has no shell to continue it.
    command.process_group(0);
    let mut session = Session::piped(command);
    let pids = [
        await_tool(&mut session),
        session.pid().as_raw_pid().to_string(),
    ];
    session.signal(Signal::TSTP);
    for pid in pids {
        eventually("both have stopped", || {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
            stat.contains(") T ").then_some(())
        });
    }
    session.signal(Signal::CONT);
    session.expect("got 18");
}

#[test]
fn without_each_protection_the_tool_never_starts() {
    let fixture = Fixture::new();
    for call in [
        libc::SYS_landlock_create_ruleset,
        libc::SYS_landlock_add_rule,
        libc::SYS_landlock_restrict_self,
        libc::SYS_seccomp,
        libc::SYS_capset,
        libc::SYS_close_range,
    ] {
        let command = fixture.probe("--backend landlock", "args started");
        let outcome = fixture.after(&refusing(call, libc::ENOSYS), &command).run();
        assert_eq!(outcome.fails(125, &["cannot"]).stdout, "");
    }
}

#[test]
fn a_project_cannot_choose_the_backend() {
    let fixture = Fixture::new();
    fixture.write(".boksrc", "backend: landlock\n");
    fixture.boks(["--trust"]).run().fails(125, &["backend"]);
    fs::remove_file(fixture.work.join(".boksrc")).unwrap();
    fixture.config("[global]\nbackend = 'landlock'\n");
    let command = fixture.probe("", "args started");
    assert_eq!(
        fixture.after(&like_docker(), &command).run().ok(),
        "started\n"
    );
}
