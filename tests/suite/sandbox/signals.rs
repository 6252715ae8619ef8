//! Signals on their way in and out, and the end of the sandbox.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::support::{Fixture, Session, eventually};

/// The processes on this machine whose command line holds `marker`.
fn marked(marker: &str) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    lines
        .filter(|line| String::from_utf8_lossy(line).contains(marker))
        .count()
}

#[track_caller]
fn await_state(processes: [i32; 2], state: &str) {
    let is = |pid: &i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.contains(&format!("({state})"))
    };
    eventually(state, || processes.iter().all(is).then_some(()));
}

#[test]
fn boks_dies_of_the_signal_that_killed_the_tool() {
    let fixture = Fixture::new();
    for signal in [
        libc::SIGINT,
        libc::SIGTERM,
        libc::SIGKILL,
        libc::SIGSEGV,
        libc::SIGABRT,
        40,
    ] {
        let reset = if signal == libc::SIGKILL { 15 } else { signal };
        let outcome = fixture
            .probe("", &format!("default {reset} then raise {signal}"))
            .run();
        assert_eq!(
            (outcome.status.signal(), &*outcome.stderr),
            (Some(signal), "")
        );
    }
}

#[test]
fn a_signal_reaches_the_tool_once_whether_sent_to_boks_or_to_its_group() {
    let fixture = Fixture::new();
    let mut command = fixture.probe("", "trap 1 2 3 10 15 28 then args ready then read-line");
    command.process_group(0);
    let mut session = Session::piped(command);
    session.expect("ready\n");
    for signal in [
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::WINCH,
    ] {
        for send in [
            rustix::process::kill_process,
            rustix::process::kill_process_group,
        ] {
            send(session.pid(), signal).unwrap();
            assert_eq!(session.expect(&format!("got {:02}\n", signal.as_raw())), "");
            // A second copy would arrive before this one does.
            session.signal(Signal::USR1);
            assert_eq!(session.expect("got 10\n"), "");
        }
    }
    session.send("\n");
    assert!(session.finish().0.success());
}

#[test]
fn boks_stops_and_goes_on_with_the_tool_whichever_is_signalled() {
    let fixture = Fixture::new();
    let mut command = fixture.probe("", "args ready then read-line then exit 7");
    command.process_group(0);
    let mut session = Session::piped(command);
    session.expect("ready\n");
    let child_of = |parent: i32| -> i32 {
        let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
        children.unwrap().trim().parse().unwrap()
    };
    let boks = session.pid().as_raw_pid();
    let (tool, group) = (child_of(child_of(boks)), -boks);
    let both = [boks, tool];
    let send = |target, signal| boks::sys::signal::send(target, signal).unwrap();
    let stops = [boks, tool, group].map(|target| (target, libc::SIGTSTP));
    for (stopped, stop) in stops.into_iter().chain([(tool, libc::SIGSTOP)]) {
        for continued in [boks, tool, group] {
            send(stopped, stop);
            await_state(both, "stopped");
            send(continued, libc::SIGCONT);
            await_state(both, "sleeping");
        }
    }
    send(group, libc::SIGSTOP);
    await_state([boks, child_of(boks)], "stopped");
    send(boks, libc::SIGCONT);
    await_state(both, "sleeping");

    // The second may wipe the first before boks has read it.
    for _ in 0..20 {
        send(boks, libc::SIGTSTP);
        await_state(both, "stopped");
        send(boks, libc::SIGCONT);
    }
    await_state(both, "sleeping");

    // As a program does that limits another's CPU time.
    for pause in 0..300 {
        send(tool, libc::SIGSTOP);
        std::thread::sleep(Duration::from_micros(pause));
        send(tool, libc::SIGCONT);
    }
    await_state(both, "sleeping");

    // Under a script, the shell sees the job stop before boks has, and `fg` may come at any time.
    for pause in 0..100 {
        send(group, libc::SIGTSTP);
        std::thread::sleep(Duration::from_micros(pause * 5));
        send(group, libc::SIGCONT);
        await_state(both, "sleeping");
    }
    session.send("\n");
    assert_eq!(session.finish().0.code(), Some(7));
}

#[test]
fn an_ignored_sigchld_does_not_cost_the_exit_status() {
    let fixture = Fixture::new();
    let scene = format!("ignore {} then exec", libc::SIGCHLD);
    fixture
        .after(&scene, &fixture.probe("", "exit 7"))
        .run()
        .fails(7, &[]);
}

#[test]
fn what_the_caller_ignores_the_tool_ignores() {
    let fixture = Fixture::new();
    fixture
        .after("ignore 1 then exec", &fixture.probe("", "raise 1"))
        .run()
        .ok();
}

#[test]
fn a_signal_to_the_tools_group_stays_inside() {
    let fixture = Fixture::new();
    let run = |tool: &str| {
        let mut command = fixture.sh(&format!(
            "trap 'echo shell hit' TERM; {tool}; echo status $?"
        ));
        command.process_group(0).run().stdout
    };
    assert_eq!(
        run("probe trap 15 then kill 0 15"),
        "got 15\nshell hit\nstatus 0\n"
    );
    assert_eq!(
        run(&fixture.probe_line("", "trap 15 then kill 0 15 then sleep 200")),
        "got 15\nstatus 0\n"
    );
    assert_eq!(
        run(&fixture.probe_line("", "kill 0 9 then sleep 60000")),
        "status 137\n"
    );
}

#[test]
fn no_process_outside_can_be_named() {
    let fixture = Fixture::new();
    let mut neighbour = fixture.command("probe");
    neighbour.arg("read-line");
    let neighbour = Session::piped(neighbour);
    let ask = format!("kill {} 0", neighbour.pid().as_raw_pid());
    refused(fixture.probe("", &ask), "No such process");
    fixture.sh(&format!("probe {ask}")).run().ok();
}

#[test]
fn what_the_tool_leaves_running_ends_with_it() {
    let fixture = Fixture::new();
    let marker = fixture.root().display().to_string() + "-daemon";
    fixture
        .probe("", &format!("spawn probe sleep 600000 then args {marker}"))
        .run()
        .ok();
    assert_eq!(marked(&marker), 0);
}

#[test]
fn nothing_outlives_a_kill_at_any_moment() {
    let fixture = Fixture::new();
    let marker = fixture.root().display().to_string() + "-daemon";
    let steps = format!("run probe sleep 600000 then args {marker}");
    fixture.probe_image();
    let start = std::time::Instant::now();
    fixture.probe("", "").run().ok();
    let (whole_run, mut seed) = (start.elapsed(), 1u32);
    for _ in 0..100 {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let session = Session::piped(fixture.probe("", &steps));
        std::thread::sleep((whole_run * (seed >> 24) / 200).min(Duration::from_millis(500)));
        session.signal(Signal::KILL);
        // The output ends only once every process that held it is gone.
        assert_eq!(session.finish().0.signal(), Some(libc::SIGKILL));
    }
    eventually("no process is left", || {
        (marked(&marker) == 0).then_some(())
    });
}
