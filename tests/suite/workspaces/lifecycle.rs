//! What lasts, and what `up` repairs.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::{Fixture, Run, Session, Workspaces, eventually};

const VOLUME: &str = "volumes: ['db:/data/db']";

#[test]
fn a_definition_needs_approval_and_the_prompt_mentions_env_files() {
    let account = Workspaces(Fixture::new());
    account
        .w("up")
        .run()
        .fails(125, &["no workspace is defined"]);
    account.write(
        ".boksrc",
        format!("workspace: {{ image: '{}' }}", account.probe_image()),
    );
    account.w("up").run().fails(125, &["boks --trust"]);
    assert_eq!(account.status()["state"], "absent");
    let mut session = Session::on_terminal(&account, &account.w("run probe args inside"));
    session.expect("read its .env");
    session.expect("[y/N]");
    session.send("y\n").expect("inside");
    account.write(
        ".boksrc",
        format!(
            "workspace: {{ image: '{}', network: {{ mode: on }} }}",
            account.probe_image()
        ),
    );
    account.w("run probe").run().fails(125, &["boks --trust"]);
    account.w("down").run().ok();
}

#[test]
fn a_mistake_in_the_definition_is_named() {
    let account = Workspaces(Fixture::new());
    for (keys, cause) in [
        ("{ imag: x }", "did you mean `image`"),
        ("{ image: x, volumes: ['../x:/data'] }", "NAME:/TARGET"),
        ("{ image: x, ready_timeout: soon }", "length of time"),
        ("{ image: x, build: Dockerfile }", "both"),
        ("{ start: [x] }", "neither"),
    ] {
        account.write(".boksrc", format!("workspace: {keys}"));
        account.w("up").run().fails(125, &[".boksrc", cause]);
    }
}

#[test]
fn an_image_in_files_is_found_from_the_definitions_folder() {
    let account = Workspaces(Fixture::new());
    account.probe_image();
    for path in ["../../workspace-image", "~/../workspace-image"] {
        account.define(&format!("image: 'oci:{path}'"));
        account
            .w("up")
            .current_dir(account.mkdir("below"))
            .run()
            .ok();
    }
}

#[test]
fn the_root_lasts_until_rm_and_volumes_until_they_are_named() {
    let account = Workspaces::with(VOLUME);
    let write = "run probe write /data/db/row 1 then write /own 2 then write /boks/home/own 3 then write /tmp/own 4";
    let left = || {
        let read = |path| account.w(&format!("run probe cat {path}")).run().stdout;
        ["/data/db/row", "/own", "/boks/home/own", "/tmp/own"]
            .map(read)
            .concat()
    };
    for (verb, state, expected) in [
        ("up", "running", "1234"),
        ("restart", "running", "123"),
        ("down", "stopped", "123"),
        ("up --recreate", "running", "1"),
        ("rm", "absent", "1"),
        ("rm --volumes", "absent", ""),
    ] {
        account.w(write).run().ok();
        account.w(verb).run().ok();
        assert_eq!(
            (account.status()["state"].as_str().unwrap(), &*left()),
            (state, expected),
            "{verb}"
        );
    }
    account.w("run probe write /own 2").run().ok();
    let mut plain = account.boks(["--image", &account.probe_image(), "probe", "cat", "/own"]);
    plain.run().fails(1, &["No such file"]);
}

#[test]
fn setup_runs_once_and_again_if_it_changed_or_failed() {
    let account = Workspaces::with("setup: ['args first', 'cat needed']");
    account
        .w("up")
        .run()
        .fails(125, &["first", "`cat needed` exited with status 1"]);
    assert_eq!(account.status()["state"], "not-ready");
    account
        .w("run probe write needed x")
        .run()
        .fails(0, &["not ready"]);
    account.w("up").run().fails(0, &["first"]);
    assert_eq!(account.w("restart").run().stderr, "");
    account.define(&format!(
        "image: '{}'\nsetup: ['args second']",
        account.probe_image()
    ));
    account.w("run probe").run().fails(0, &["has changed"]);
    account.w("up").run().fails(0, &["second"]);
}

#[test]
fn image_setup_is_shared_by_worktrees_and_sees_none_of_them() {
    let account = Workspaces::with("image_setup: ['write /installed x', 'cat /installed']");
    account.w("up").run().fails(0, &["image_setup: write"]);
    let other = account.mkdir("../other");
    account.write("../other/.boksrc", account.read(".boksrc"));
    account.boks(["--trust"]).current_dir(&other).run().ok();
    let outcome = account
        .w("run probe cat /installed")
        .current_dir(&other)
        .run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("x", ""));

    let peek = format!("cat {}/.boksrc", account.work.display());
    account.define(&format!(
        "image: '{}'\nimage_setup: ['{peek}']",
        account.probe_image()
    ));
    account.w("up").run().fails(125, &["No such file"]);
    assert_eq!(account.status()["state"], "running");
}

#[test]
fn several_ups_at_once_make_one_supervisor() {
    let account = Workspaces::with("setup: ['sleep 50']");
    let ups: Vec<_> = (0..6)
        .map(|_| Session::piped(account.w("run probe")))
        .collect();
    assert!(ups.into_iter().all(|up| up.finish().0.success()));
    assert_eq!(
        account.w("logs").run().ok().matches("] starting").count(),
        1
    );
}

#[test]
fn a_killed_supervisor_takes_its_services_along_and_up_repairs_that() {
    let account = Workspaces::with(&format!("{VOLUME}\nstart: ['sleep 600000']"));
    let mut visitor =
        Session::piped(account.w("run probe write /data/db/row 1 then args in then sleep 600000"));
    visitor.expect("in\n");
    account.kill_supervisor();
    assert!(!visitor.finish().0.success());
    eventually("it counts as stopped", || {
        (account.status()["state"] == "stopped").then_some(())
    });
    account.w("up").run().ok();
    assert_eq!(account.w("run probe cat /data/db/row").run().ok(), "1");
}

#[test]
fn an_interrupted_up_leaves_nothing_running_and_setup_undone() {
    let account = Workspaces::with("setup: ['args begun then sleep 600000']");
    for _ in 0..2 {
        let mut up = Session::piped(account.w("up"));
        up.expect("\nbegun");
        assert_eq!(account.status()["state"], "starting");
        drop(up);
        eventually("it stops", || {
            (account.status()["state"] == "stopped").then_some(())
        });
    }
}

#[test]
fn pruning_spares_a_running_workspace_and_deleting_the_store_costs_no_volume() {
    let account = Workspaces::with(VOLUME);
    account.w("run probe write /data/db/row 1").run().ok();
    account.boks(["--prune", "0s"]).run().ok();
    account.w("run probe").run().ok();
    account.w("down").run().ok();
    fs::remove_dir_all(account.store()).unwrap();
    assert_eq!(account.w("run probe cat /data/db/row").run().ok(), "1");
}

#[test]
fn without_overlay_the_root_is_a_copy() {
    let account = Workspaces::with("");
    let scene = format!(
        "refuse-call {} {} then exec",
        libc::SYS_setxattr,
        libc::ENOTSUP
    );
    let scene = format!(
        "refuse-call {} {} then {scene}",
        libc::SYS_lsetxattr,
        libc::ENOTSUP
    );
    account.after(&scene, &account.w("up")).run().ok();
    // An overlay refuses to rename a folder of the image.
    account.w("run probe rename /bin /usr").run().ok();
}

#[test]
fn a_refused_overlay_gives_way_to_a_copy() {
    let account = Workspaces::with("");
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| format!("../{name}"));
    for folder in [&lower, &upper, &work] {
        account.mkdir(folder);
    }
    // It holds extended attributes, but no other overlay's changes.
    let folder = account.mkdir("../.local/share/boks/workspaces");
    let scene = format!(
        "unshare then mount none {} overlay lowerdir={lower},upperdir={upper},workdir={work},userxattr then exec",
        folder.display()
    );
    let script = "boks -w run probe rename /bin /usr; status=$?; boks -w down; exit $status";
    account.after(&scene, &account.sh(script)).run().ok();
}

#[test]
fn gc_deletes_volumes_only_when_told_and_after_a_week() {
    let account = Workspaces::with(VOLUME);
    account.w("up").run().ok();
    let from_home = |words| account.w(words).current_dir(&account.home).run().ok();
    from_home("gc --volumes");
    assert!(from_home("ls").starts_with("running"));

    fs::remove_dir_all(&account.work).unwrap();
    from_home("gc --volumes");
    assert!(from_home("ls").starts_with("absent") && from_home("ls --json").contains("\"db\""));
    let folders = fs::read_dir(account.home.join(".local/share/boks/workspaces/v1")).unwrap();
    let marker = folders
        .flatten()
        .find_map(|entry| fs::File::open(entry.path().join("missed")).ok());
    marker
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(8 * 24 * 3600))
        .unwrap();
    from_home("gc");
    assert_ne!(from_home("ls"), "");
    from_home("gc --volumes");
    assert_eq!(from_home("ls"), "");
}

#[test]
fn an_unused_workspace_stops_but_not_while_a_command_runs() {
    let account = Workspaces::with("idle_timeout: 300ms");
    account.w("run probe sleep 900").run().ok();
    eventually("it stops", || {
        account
            .w("logs")
            .run()
            .ok()
            .contains("it went unused")
            .then_some(())
    });
}

#[test]
fn the_home_outlasts_a_change_of_image() {
    let account = Workspaces::with("");
    account
        .w("run probe write /boks/home/history kept then write /own lost")
        .run()
        .ok();
    let image = account.probe_image();
    account.define(&format!("image: '{image}'\nimage_setup: ['write /new 1']"));
    account.w("up").run().fails(0, &["afresh"]);
    let outcome = account
        .w("run probe cat /boks/home/history then cat /own")
        .run();
    assert_eq!(outcome.fails(1, &["No such file"]).stdout, "kept");
}

/// Its steps have the host's network, which the workspace may lack.
#[test]
fn a_workspace_cannot_rewrite_its_dockerfile() {
    let account = Workspaces(Fixture::new());
    let text = "FROM scratch\nCOPY --chmod=755 probe /bin/probe\n";
    account.write(
        "docker/probe",
        fs::read(crate::support::fixture::probe_binary()).unwrap(),
    );
    account.write("docker/Dockerfile", text);
    account.define("build: docker/Dockerfile");
    account.w("run probe write docker/other 1").run().ok();
    for attempt in [
        "write docker/Dockerfile 1",
        "remove docker/Dockerfile",
        "rename docker old",
    ] {
        account
            .w(&format!("run probe {attempt}"))
            .run()
            .fails(1, &[]);
    }
    assert_eq!(account.read("docker/Dockerfile"), text);
}

#[test]
fn a_mount_is_no_way_into_the_git_directory() {
    let account = Workspaces(Fixture::new());
    account.write(".git/HEAD", "ref: refs/heads/main\n");
    for folder in [".git/objects", ".git/refs", ".git/hooks", "data"] {
        account.mkdir(folder);
    }
    let image = account.probe_image();
    account.define(&format!(
        "image: '{image}'\nmounts: ['.:/app:rw', 'data:/data:rw']"
    ));
    account
        .w("run probe write /app/file 1 then write /data/file 1")
        .run()
        .ok();
    account
        .w("run probe write /app/.git/hooks/x 1")
        .run()
        .fails(1, &["Read-only"]);
    account
        .w("run probe rename data old then symlink .git/hooks data")
        .run()
        .ok();
    account.w("restart").run().fails(125, &["data", "symlink"]);
}
