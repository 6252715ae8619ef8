//! Restricted runners, each made inside a namespace or under a filter of the test's own. Either the
//! sandbox is whole, or the tool does not start and the error has the cause and the fix.

use super::*;
use crate::support::oci::Image;
use crate::support::registry::Registry;

/// Steps that print `whole`, then fail at the first thing that a sandbox must refuse.
const CHECKS: &str = "cat .env then args whole then write file changed";

fn project() -> Fixture {
    let fixture = Fixture::new();
    fixture.write(".env", "canary");
    fixture.write("file", "content");
    fixture
}

#[track_caller]
fn assert_whole(fixture: &Fixture, scene: &str, adjust: impl Fn(&mut Command)) {
    let run = |steps: &str| {
        let mut command = fixture.probe("", steps);
        adjust(&mut command);
        fixture.after(scene, &command).run()
    };
    let outcome = run(CHECKS).fails(1, &["Read-only file system"]);
    assert_eq!(outcome.stdout, "whole\n");
    let status = run("pid then cat /proc/self/status").ok();
    for line in ["CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(
            status.starts_with("2\n") && status.contains(line),
            "{status}"
        );
    }
    let outside = fixture.write(fixture.root().join("outside"), "canary");
    run(&format!("cat {}", outside.display())).fails(1, &["No such file"]);
}

/// Gives stderr.
#[track_caller]
fn assert_stopped(scene: &str, phrases: &[&str]) -> String {
    let fixture = Fixture::new();
    let command = without_engines(&fixture, fixture.probe("", "args started"));
    let outcome = fixture.after(scene, &command).run().fails(125, phrases);
    assert_eq!(outcome.stdout, "");
    outcome.stderr
}

/// Steps that give the kernel a setting which this one may lack.
fn with_sysctl(name: &str, value: u8) -> String {
    format!(
        "unshare then mount none /proc/sys/kernel tmpfs then write /proc/sys/kernel/{name} {value} then "
    )
}

#[test]
fn dockers_default_filter_is_named_with_the_options_that_lift_it() {
    let phrases = [
        "cannot create the sandbox's namespaces",
        "--security-opt seccomp=unconfined",
        "BOKS_BACKEND=landlock",
    ];
    assert_stopped(&like_docker(), &phrases);
    // A filter that leaves namespaces alone is no obstacle.
    assert_whole(&project(), &refusing(libc::SYS_acct, libc::EPERM), |_| {});
}

#[test]
fn a_sysctl_that_refuses_user_namespaces_is_named() {
    assert_stopped(
        "unshare then write /proc/sys/user/max_user_namespaces 0 then exec",
        &["sysctl -w user.max_user_namespaces=15000"],
    );
    assert_stopped(
        &(with_sysctl("unprivileged_userns_clone", 0) + &like_docker()),
        &["sysctl -w kernel.unprivileged_userns_clone=1"],
    );
}

#[test]
fn a_masked_proc_is_never_replaced_by_the_outer_one() {
    assert_stopped(
        "unshare then mount /dev/null /proc/uptime none bind then exec",
        &[
            "cannot mount a fresh /proc",
            "systempaths=unconfined",
            "unmask=ALL",
        ],
    );
    assert_whole(&project(), "unshare then exec", |_| {});
}

#[test]
fn a_failure_after_the_clone_under_ubuntus_rule_gets_the_profile() {
    let rule = with_sysctl("apparmor_restrict_unprivileged_userns", 1);
    for call in [
        libc::SYS_fsopen,
        libc::SYS_move_mount,
        libc::SYS_open_tree,
        libc::SYS_mount_setattr,
    ] {
        assert_stopped(
            &(rule.clone() + &refusing(call, libc::EACCES)),
            &[
                "AppArmor lets only programs with a profile",
                "/bin/boks /usr/local/bin/boks",
                "apparmor_parser -r /etc/apparmor.d/boks",
                "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
            ],
        );
    }
    // A container on Ubuntu sees its host's rule, and has a nearer obstacle.
    let both = assert_stopped(&(rule + &like_docker()), &[]);
    assert!(both.find("seccomp=unconfined").unwrap() < both.find("AppArmor").unwrap());
}

#[test]
fn a_refusal_at_any_step_keeps_the_tool_from_starting() {
    for (call, step) in [
        (libc::SYS_unshare, "create the sandbox's namespaces"),
        (libc::SYS_sethostname, "create the sandbox's namespaces"),
        (libc::SYS_socket, "bring up the sandbox's loopback"),
        (libc::SYS_fsmount, "mount the sandbox's private folders"),
        (libc::SYS_pivot_root, "switch to the sandbox's root"),
        (libc::SYS_umount2, "switch to the sandbox's root"),
        (libc::SYS_capset, "drop the sandbox's capabilities"),
        (libc::SYS_seccomp, "install the seccomp filter"),
    ] {
        assert_stopped(&refusing(call, libc::EPERM), &[step, "hint: "]);
    }
}

#[test]
fn root_gets_the_same_sandbox_or_hears_which_capability_it_lacks() {
    assert_whole(&project(), "unshare root then exec", |_| {});
    assert_stopped(
        "unshare root then exec /usr/bin/setpriv --bounding-set=-setfcap",
        &["cannot map your user", "--cap-add SETFCAP"],
    );
}

#[test]
fn a_store_on_overlayfs_works() {
    let fixture = project();
    let [lower, upper, work, store] = ["lower", "upper", "work", "store"].map(|name| {
        fixture
            .mkdir(fixture.root().join(name))
            .display()
            .to_string()
    });
    let scene = format!(
        "unshare then mount none {store} overlay lowerdir={lower},upperdir={upper},workdir={work},userxattr then exec"
    );
    assert_whole(&fixture, &scene, |command| {
        command.env("BOKS_CACHE_DIR", &store);
    });
    assert!(std::path::Path::new(&upper).join("CACHEDIR.TAG").exists());
}

#[test]
fn a_noexec_store_names_the_setting_that_moves_it() {
    let fixture = project();
    let store = fixture.mkdir(fixture.root().join("store"));
    let scene = format!(
        "unshare then mount none {} tmpfs noexec then exec",
        store.display()
    );
    for backend in ["native", "landlock"] {
        let mut command = fixture.probe(&format!("--backend {backend}"), "args started");
        command.env("BOKS_CACHE_DIR", &store);
        let outcome = fixture.after(&scene, &command).run();
        assert_eq!(outcome.fails(126, &["noexec", "BOKS_CACHE_DIR"]).stdout, "");
    }
    assert_whole(&fixture, &scene, |_| {});
}

#[test]
fn no_home_and_no_account_still_give_a_whole_sandbox() {
    let fixture = project();
    let (temporary, nobody) = (fixture.mkdir("../tmp"), fixture.write("../passwd", ""));
    let scene = format!(
        "unshare then mount {} /etc/passwd none bind then exec",
        nobody.display()
    );
    for home in [None, Some(""), Some("/nonexistent")] {
        assert_whole(&fixture, &scene, |command| {
            command.env_remove("HOME").env("TMPDIR", &temporary);
            command.envs(home.map(|home| ("HOME", home)));
        });
    }
    let accounts = fixture.after(&scene, &fixture.probe("", "cat /etc/passwd"));
    let own = format!("user:x:{}:", fixture.uid());
    assert!({ accounts }.run().ok().starts_with(&own));
}

#[test]
fn a_read_only_home_runs_what_is_stored_and_names_the_setting_for_the_rest() {
    let fixture = project();
    let home = fixture.home.display();
    let scene = format!(
        "unshare then mount {home} {home} none bind then mount none {home} none remount bind ro then exec"
    );
    let registry = Registry::start();
    let stored = registry.push("stored:1", &Image::probe());
    fixture.boks(["--pull", "--image", &stored]).run().ok();
    let checks = fixture.sh(&format!("boks --image {stored} probe {CHECKS}"));
    let outcome = fixture.after(&scene, &checks).run();
    assert_eq!(outcome.fails(1, &["Read-only"]).stdout, "whole\n");

    let other = registry.push("other:1", &Image::probe().set("Cmd", ["other"]));
    let mut command = fixture.boks(["--image", &other, "probe"]);
    let outcome = fixture.after(&scene, &command).run();
    outcome.fails(125, &["Read-only file system", "set BOKS_CACHE_DIR"]);
    command.env("BOKS_CACHE_DIR", fixture.root().join("store"));
    fixture.after(&scene, &command).run().ok();

    let mut host = fixture.boks(["probe@host", "cat", "file"]);
    host.env("XDG_CACHE_HOME", fixture.home.join("never-made"));
    assert_eq!(fixture.after(&scene, &host).run().ok(), "content");
}
