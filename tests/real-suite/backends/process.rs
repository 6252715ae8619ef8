//! Arguments, variables, streams, signals, the filter and the network.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::*;
use crate::support::{Session, eventually};

on_each_backend!(
    arguments_and_statuses_pass,
    the_environment_is_the_plans,
    pipes_are_byte_exact_even_for_a_slow_reader,
    a_reader_that_leaves_ends_the_tool,
    process_substitution_works,
    a_terminal_stays_one_and_ctrl_c_ends_the_tool,
    a_signal_reaches_the_tool_and_nothing_outlives_boks,
    the_tool_has_no_privilege_and_the_same_filter,
    the_network_is_off_until_net,
);

fn arguments_and_statuses_pass(on: &On) {
    let words = ["", "a b", "--rm", "é,\"\n$x"];
    let outcome = on
        .boks([&["probe", "args"], &words[..], &["then", "exit", "7"]].concat())
        .run();
    assert_eq!(outcome.fails(7, &[]).stdout, words.join("\n") + "\n");
    on.configure(&format!("whole = '{}'", on.image()));
    assert_eq!(on.ok("whole after-entrypoint"), "after-entrypoint\n");
    let image = on.image();
    on.line(&format!("--image {image} missing"))
        .run()
        .fails(127, &["no such command"]);
    on.line(&format!("--image {image} plain"))
        .run()
        .fails(126, &["permission denied"]);

    let killed = on.line("probe raise 15").run().status;
    match on.is_engine() {
        true => assert_eq!(killed.code(), Some(128 + 15)),
        false => assert_eq!(killed.signal(), Some(15)),
    }
}

fn the_environment_is_the_plans(on: &On) {
    on.write(".env", "TOKEN=' a#b = \"c\" '\nPRIVATE_KEY=\"one\ntwo\"\nCONTAINER_HOST=unix:///nowhere\nDOCKER_HOST=unix:///nowhere\n");
    on.write(
        "../.docker/config.json",
        r#"{"proxies": {"default": {"httpProxy": "http://canary"}}}"#,
    );
    on.configure(&format!(
        "t = {{ image = '{}', command = 'probe', dotenv = ['.env'] }}",
        on.image()
    ));
    let run = |line: &str| {
        let mut command = on.line(line);
        command
            .env("HOST_ONLY", "canary")
            .env("ftp_proxy", "http://canary");
        command.env("NO_COLOR", "1").run().ok()
    };
    let output = run("--env EMPTY= t env").replace("one\ntwo", "one two");
    let mut found: BTreeMap<_, _> = output
        .lines()
        .filter_map(|line| line.split_once('='))
        .collect();
    if on.is_engine() {
        found.retain(|name, _| !["HOSTNAME", "container"].contains(name));
    }
    let explained: serde_json::Value =
        serde_json::from_str(&run("--env EMPTY= --explain --json t")).unwrap();
    let planned = explained["variables"].as_array().unwrap().iter();
    let planned: Vec<_> = planned
        .map(|name| name["value"].as_str().unwrap())
        .collect();
    assert_eq!(found.keys().copied().collect::<Vec<_>>(), planned);
    for (name, value) in [
        ("TOKEN", " a#b = \"c\" "),
        ("PRIVATE_KEY", "one two"),
        ("EMPTY", ""),
        ("FROM_IMAGE", "yes"),
        ("HOME", "/boks/home"),
    ] {
        assert_eq!(found[name], value);
    }
    assert!(!output.contains("canary"));
}

fn pipes_are_byte_exact_even_for_a_slow_reader(on: &On) {
    // Every pair of bytes, and so the engines' detach keys and each kind of line end.
    let pairs: Vec<_> = (0..=u16::MAX).flat_map(u16::to_be_bytes).collect();
    on.write("in", pairs.repeat(24));
    let script = "cat in | boks -q probe copy-stdin 2>err | (sleep 1; cat >piped) && boks probe copy-stdin <in >direct \
                  && cmp in piped && cmp in direct && cat err";
    assert_eq!(on.sh(script).run().ok(), "");
    let script =
        "echo out | boks -q debian -c 'cat /dev/stdin; echo err >/dev/stderr' 2>err | cat; cat err";
    assert_eq!(on.sh(script).run().ok(), "out\nerr\n");
}

fn a_reader_that_leaves_ends_the_tool(on: &On) {
    let pipeline = |script: &str| {
        let line = format!("boks -q debian -c '{script}' | head -1; echo ${{PIPESTATUS[0]}}");
        on.command("timeout")
            .args(["60", "bash", "-c", &line])
            .run()
    };
    let outcome = pipeline("exec yes");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("y\n141\n", ""));
    let expected = if on.is_engine() { "y\n141\n" } else { "y\n1\n" };
    assert_eq!(pipeline("trap \"\" PIPE; exec yes").ok(), expected);
}

fn process_substitution_works(on: &On) {
    let line = "boks probe cat <(echo a) then cat <(echo b)";
    let outcome = on.command("bash").args(["-c", line]).run();
    match on.backend {
        "docker" => drop(outcome.fails(125, &["cannot pass /dev/fd/"])),
        _ => assert_eq!(outcome.ok(), "a\nb\n"),
    }
}

fn a_terminal_stays_one_and_ctrl_c_ends_the_tool(on: &On) {
    let mut shell = Session::shell(on);
    // An engine sets the size only once the tool runs.
    let script =
        "until [ \"$(stty size)\" = \"24 80\" ]; do :; done; tty; read a; echo $a$a; exec cat";
    shell
        .send(&format!("boks -q debian -c '{script}'\n"))
        .expect("/dev/");
    shell.send("typed\n").expect("typedtyped");
    shell.send("\x03").expect("READY> ");
    shell.send("echo status $?\n").expect("status 130");

    shell.send("boks probe args one then cat none >out 2>err; od -c out; cat err\n");
    shell.expect("o   n   e  \\n");
    shell.expect(ABSENT);
    shell
        .send("boks probe cwd & wait $!; echo ended $?\n")
        .expect("ended 0");
    shell
        .send("boks probe cwd then sleep 60000 | cat; echo $((1 + 1))-ran-on\n")
        .expect("home/project");
    assert!(!shell.send("\x03").expect("READY> ").contains("2-ran-on"));
}

fn a_signal_reaches_the_tool_and_nothing_outlives_boks(on: &On) {
    let mark = on.root().file_name().unwrap().to_str().unwrap().to_owned() + "-mark";
    let command = || on.line(&format!("probe trap 10 then args {mark} then sleep 600000"));
    let is_gone = || {
        let running = Command::new("pgrep").args(["-f", &mark]).run().stdout;
        let listed = on.is_engine().then(|| on.ask_engine("ps --all --no-trunc"));
        (running.is_empty() && !listed.is_some_and(|all| all.contains(&mark))).then_some(())
    };
    let mut session = Session::piped(command());
    session.expect(&mark);
    assert!(is_gone().is_none());
    session.signal(Signal::USR1);
    session.expect("got 10");
    session.signal(Signal::TERM);
    assert_eq!(session.finish().0.signal(), Some(15));
    assert!(is_gone().is_some());

    for pause in [None, Some(60), Some(150), Some(300)] {
        let mut session = Session::piped(command());
        match pause {
            Some(pause) => std::thread::sleep(std::time::Duration::from_millis(pause)),
            None => drop(session.expect(&mark)),
        }
        drop(session);
        eventually("all is gone", is_gone);
    }
}

fn the_tool_has_no_privilege_and_the_same_filter(on: &On) {
    let status = on.ok("probe pid then thread then cat /proc/self/status");
    assert!(!status.starts_with("1\n"));
    let uid = format!("Uid:\t{}\t", on.uid());
    for line in [
        &uid,
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        "Seccomp:\t2",
    ] {
        assert!(status.contains(line), "{status}");
    }
    let not_permitted = "Operation not permitted";
    let calls = [
        (libc::SYS_unshare, "0x10000000", not_permitted),
        (libc::SYS_ioctl, "0 0x5412 0", not_permitted),
        (libc::SYS_ioctl, "0 0x10000541c 0", not_permitted),
        (libc::SYS_ioctl, "0 0x5413 0", "Inappropriate ioctl"),
        (libc::SYS_keyctl, "0", not_permitted),
        (libc::SYS_ptrace, "0", not_permitted),
        (libc::SYS_socket, "40 1 0", "family not supported"),
        (libc::SYS_socket, "16 3 9", "family not supported"),
        (libc::SYS_socket, "16 3 0", "3"),
        (libc::SYS_clone3, "0 0", "not implemented"),
        (libc::SYS_io_uring_setup, "0 0", "not implemented"),
    ];
    on.script("probe", std::fs::read(on.bin.join("probe")).unwrap());
    let script = calls.map(|(call, args, _)| format!("./probe syscall {call} {args} 2>&1;"));
    let answers = on.ok(&format!("debian -c '{} true'", script.concat()));
    assert_eq!(answers.lines().count(), calls.len());
    for (answer, call) in answers.lines().zip(calls) {
        assert!(answer.contains(call.2), "{call:?}: {answer}");
    }
    on.ok(&format!(
        "--cap ptrace probe syscall {} 0",
        libc::SYS_ptrace
    ));
    on.configure(&format!(
        "t = {{ image = '{}', command = 'probe', confined = true }}",
        on.image()
    ));
    on.refused("t echo-server 127.0.0.1:0", not_permitted);
}

fn the_network_is_off_until_net(on: &On) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("probe connect {}", listener.local_addr().unwrap());
    on.refused(&connect, "Connection refused");
    on.ok(&format!("--cap net {connect}"));
    let own = on.ok(
        "probe echo-server 127.0.0.1:8000 then ask localhost:8000 hello then cat /proc/net/route",
    );
    assert!(own.contains("hello") && own.lines().count() <= 2, "{own}");
}
