//! `run`: a command in a workspace is as confined, and feels as native, as any other.

use std::os::unix::net::UnixListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use crate::support::{Run, Session, Workspaces, eventually};

fn probe(account: &Workspaces, steps: &str) -> crate::support::Outcome {
    account.w(&format!("run probe {steps}")).run()
}

#[test]
fn the_worktree_is_writable_but_for_git_and_boksrc_and_nothing_else_shows() {
    let account = Workspaces::with("");
    account.write(".env", "secret");
    account.write(".git/config", "");
    account.write("../outside", "canary");
    account.boks(["--trust"]).run().ok();
    assert_eq!(probe(&account, "cat .env then write new x").ok(), "secret");
    assert_eq!(account.read("new"), "x");
    for path in [".git/config", ".boksrc"] {
        probe(&account, &format!("write {path} x")).fails(1, &["Read-only"]);
    }
    probe(&account, "cat ../outside").fails(1, &["No such file"]);
    let folder = account.mkdir("sub");
    assert_eq!(
        account.w("run probe cwd").current_dir(&folder).run().ok(),
        format!("{}\n", folder.display())
    );
}

#[test]
fn the_filter_and_the_guards_are_those_of_any_run() {
    let account = Workspaces::with("");
    let status = probe(&account, "cat /proc/self/status").ok();
    assert!(status.contains("CapBnd:\t0000000000000000") && status.contains("NoNewPrivs:\t1"));
    probe(&account, "unshare").fails(1, &["not permitted"]);
    for step in ["cat /proc/1/environ", "ls /proc/1/root", "ls /proc/1/fd"] {
        probe(&account, step).fails(1, &["Permission denied"]);
    }
    account
        .w("run /proc/self/exe")
        .run()
        .fails(126, &["permission denied"]);
    assert_eq!(
        account
            .sh("boks -w run probe ls /proc/self/fd 7<..")
            .run()
            .ok(),
        "0\n1\n2\n3\n"
    );
    account.write("../input", "text");
    account
        .sh("boks -w run probe copy-stdin then write /dev/stdin x <../input")
        .run()
        .fails(1, &["Read-only"]);
}

#[test]
fn the_stand_in_that_holds_the_callers_environment_is_closed() {
    let account = Workspaces::with("");
    let mut visitor = Session::piped(account.w(&format!(
        "run probe syscall {} then args in then read-line",
        libc::SYS_getppid
    )));
    let printed = visitor.expect("\nin\n");
    let stand_in = printed.lines().last().unwrap();
    for part in ["environ", "mem", "exe"] {
        probe(&account, &format!("cat /proc/{stand_in}/{part}")).fails(1, &["Permission denied"]);
    }
}

#[test]
fn commands_meet_at_sockets_but_reach_none_of_the_hosts() {
    let account = Workspaces::with(
        "start: ['unix-server /var/run/service/socket then sleep 600000']\nready: unix /run/service/socket",
    );
    let listen = |name| {
        let listener = UnixListener::bind(account.work.join(name)).unwrap();
        account.own(&account.work);
        listener
    };
    let _early = listen("early");
    account.w("up").run().ok();
    let _late = listen("late");
    probe(&account, "unix early").fails(1, &["probe unix"]);
    assert_eq!(
        probe(&account, "unix late").status.success(),
        boks::sys::landlock::abi() < 9
    );
}

#[test]
fn streams_statuses_and_signals_are_native() {
    let account = Workspaces::with("");
    assert_eq!(
        account
            .w("run probe copy-stdin then args --help")
            .feed("in")
            .ok(),
        "in--help\n"
    );
    probe(&account, "exit 42").fails(42, &[]);
    account
        .w("run absent")
        .run()
        .fails(127, &["no such command"]);
    assert_eq!(probe(&account, "raise 15").status.signal(), Some(15));
    assert_eq!(
        account
            .boks(["--env", "A=b", "-w", "run", "probe", "getenv", "A"])
            .run()
            .ok(),
        "b\n"
    );
    let mut bash = account.command("bash");
    assert_eq!(
        bash.args(["-c", "boks -w run probe cat <(echo a)"])
            .run()
            .ok(),
        "a\n"
    );
}

#[test]
fn a_signal_to_the_group_reaches_neither_the_caller_nor_another_visitor() {
    let account = Workspaces::with("");
    let mut other = Session::piped(account.w("run probe args in then read-line"));
    other.expect("in\n");
    let mut shell = account.sh("boks -w run probe kill 0 9 then sleep 60000; echo status $?");
    assert_eq!(shell.process_group(0).run().stdout, "status 137\n");
    other.send("\n");
    assert!(other.finish().0.success());
}

#[test]
fn what_a_command_started_ends_with_it_however_it_ends() {
    let account = Workspaces::with("");
    let processes = || {
        probe(&account, "ls /proc")
            .ok()
            .lines()
            .filter(|name| name.parse::<u32>().is_ok())
            .count()
    };
    let alone = processes();
    probe(&account, "spawn probe spawn probe sleep 600000").ok();
    assert_eq!(processes(), alone);
    let mut visitor = Session::piped(account.w("run probe run probe args in then sleep 600000"));
    visitor.expect("in\n");
    assert!(processes() > alone);
    drop(visitor);
    eventually("they are gone", || (processes() == alone).then_some(()));
}

#[test]
fn the_terminal_works_as_in_any_run() {
    let account = Workspaces::with("");
    let mut shell = Session::shell(&account);
    shell
        .send("boks -q -w run probe trap 2 18 then tty then read-line then exit 7\n")
        .expect("/dev/console");
    shell.send("\x03").expect("got 02");
    shell.send("\x1a").expect("Stopped");
    shell.send("fg; echo status $?\n").expect("got 18");
    assert!(!shell.send("line\n").expect("status 7").contains("got"));
    probe(&account, "stat /dev/console then write /dev/console x").fails(1, &["Read-only"]);
}

#[test]
fn the_user_is_the_caller_or_the_named_one_but_root_only_by_name() {
    let uid = format!("run probe syscall {}", libc::SYS_getuid);
    let account = Workspaces::with("");
    assert_eq!(account.w(&uid).run().ok(), format!("{}\n", account.uid()));
    account.w("down").run().ok();
    assert_eq!(
        account
            .after("unshare root then exec", &account.w(&uid))
            .run()
            .ok(),
        "1000\n"
    );
    for (user, expected) in [("db", "70\n"), ("4242", "4242\n"), ("root", "0\n")] {
        assert_eq!(
            Workspaces::with(&format!("user: {user}"))
                .w(&uid)
                .run()
                .ok(),
            expected
        );
    }
    Workspaces::with("user: nobody-here")
        .w("up")
        .run()
        .fails(125, &["no such user"]);
}

#[test]
fn mounts_and_volumes_go_where_they_are_told_but_not_over_the_sandboxs_own() {
    let account = Workspaces::with(
        "mounts: ['~/data:/data', '~/out:rw']\nvolumes: ['modules:/boks/workdir/node_modules']",
    );
    account.write("../data/file", "x");
    account.mkdir("../out");
    assert_eq!(
        probe(
            &account,
            "cat /data/file then write ../out/file y then write node_modules/file z"
        )
        .ok(),
        "x"
    );
    probe(&account, "write /data/file y").fails(1, &["Read-only"]);
    assert!(account.read("../out/file") == "y" && !account.work.join("node_modules/file").exists());

    Workspaces::with("volumes: ['v:/proc/sys']")
        .w("up")
        .run()
        .fails(125, &["cannot mount on /proc/sys"]);
    let account = Workspaces::with("mounts: ['~/engine']");
    let _engine = UnixListener::bind(account.home.join("engine")).unwrap();
    account.w("up").run().fails(125, &["socket"]);
}

#[test]
fn an_intercepted_shim_runs_in_the_workspace_and_only_inside_the_worktree() {
    let account = Workspaces::with("intercept: [probe]\nenv: { PLACE: workspace }");
    let image = account.probe_image();
    account.config(format!(
        "[tools]\nprobe = {{ image = '{image}', command = 'probe', env = {{ PLACE = 'tool' }} }}"
    ));
    account.boks(["-i", "probe"]).run().ok();
    let shim = || {
        let mut command = account.command(account.home.join(".local/share/boks/bin/probe"));
        command.args(["getenv", "PLACE"]);
        command
    };
    assert_eq!(shim().run().ok(), "workspace\n");
    assert_eq!(
        shim().current_dir(account.mkdir("../elsewhere")).run().ok(),
        "tool\n"
    );
    assert_eq!(shim().env("BOKS_ARGS", "--no-project").run().ok(), "tool\n");
    account.boks(["--untrust"]).run().ok();
    shim().run().fails(125, &["boks --trust"]);
}
