//! boks's own processes, and kernels that hold something back.

use std::fs;

use super::*;
use crate::support::Fixture;
use crate::support::oci::{Image, Layer};

#[test]
fn the_tool_is_not_pid_1_and_sees_no_other_process() {
    let fixture = Fixture::new();
    let output = fixture.probe("", "pid then ls /proc").run().ok();
    let pids: Vec<u32> = output
        .lines()
        .filter_map(|line| line.parse().ok())
        .collect();
    assert_eq!(pids, [2, 2]);
}

#[test]
fn init_gives_nothing_away() {
    let fixture = Fixture::new();
    let no_landlock = without(libc::SYS_landlock_create_ruleset);
    for scene in ["exec", &no_landlock] {
        for step in [
            "cat /proc/1/environ",
            "cat /proc/1/mem",
            "cat /proc/1/exe",
            "ls /proc/1/fd",
            "ls /proc/1/root",
        ] {
            refused(
                fixture.after(scene, &fixture.probe("--cap ptrace", step)),
                ABSENT,
            );
        }
    }
}

#[test]
fn an_image_cannot_get_hold_of_bokss_binary() {
    let fixture = Fixture::new();
    // A copy, so that the binary is the account's own and could be changed.
    fixture.sh("cp ../../bin/boks ../boks").run().ok();
    let binary = fixture.home.join("boks");
    let before = fs::metadata(&binary).unwrap();
    let image =
        Image::probe().layer(Layer::new().executable("bin/script", "#!/proc/self/exe --version\n"));
    let image = image.layout(&fixture, "image");
    fixture.config(format!(
        "[tools]\nt = {{ image = '{image}', command = '/proc/self/exe' }}"
    ));
    for words in [&["t", "--version"][..], &["--image", &image, "script"]] {
        let mut command = fixture.command(&binary);
        command.args(words).run().fails(126, &["permission denied"]);
    }

    // Without Landlock the command does start, but from a sealed copy in memory.
    let mut command = fixture.command(&binary);
    command.args([
        "--image",
        &image,
        "probe",
        "args",
        "up",
        "then",
        "read-line",
    ]);
    let scene = without(libc::SYS_landlock_create_ruleset);
    let mut session = crate::support::Session::piped(fixture.after(&scene, &command));
    session.expect("up");
    let running = fs::read_link(format!("/proc/{}/exe", session.pid().as_raw_pid())).unwrap();
    assert!(
        running.to_string_lossy().starts_with("/memfd:"),
        "{running:?}"
    );
    let after = fs::metadata(&binary).unwrap();
    assert_eq!(
        (after.permissions(), after.modified().unwrap()),
        (before.permissions(), before.modified().unwrap())
    );
}

#[test]
fn a_missing_protection_stops_the_run() {
    let fixture = Fixture::new();
    for call in [
        libc::SYS_mount_setattr,
        libc::SYS_seccomp,
        libc::SYS_pivot_root,
        libc::SYS_unshare,
        libc::SYS_close_range,
        libc::SYS_capset,
        libc::SYS_landlock_restrict_self,
    ] {
        let outcome = fixture
            .after(&without(call), &fixture.probe("", "args ran"))
            .run();
        assert_eq!(outcome.fails(125, &["Linux 5.12"]).stdout, "");
    }
}

#[test]
fn a_limit_of_zero_namespaces_is_named() {
    let fixture = Fixture::new();
    for kind in ["user", "net", "mnt", "ipc"] {
        let scene = format!("unshare then write /proc/sys/user/max_{kind}_namespaces 0 then exec");
        let sysctl = format!("sysctl -w user.max_{kind}_namespaces");
        fixture
            .after(&scene, &fixture.probe("", ""))
            .run()
            .fails(125, &[&sysctl]);
    }
}

#[test]
fn a_burst_of_runs_waits_out_a_low_limit_on_namespaces() {
    let fixture = Fixture::new();
    let scene = "unshare then write /proc/sys/user/max_user_namespaces 8 then write /proc/sys/user/max_net_namespaces 8 then exec";
    // An emulated machine asks for fewer.
    let runs = std::env::var("BOKS_TEST_BURST").unwrap_or("500".into());
    let script = format!(
        "for run in $(seq {runs}); do {} || exit; done",
        fixture.probe_line("", "")
    );
    fixture.after(scene, &fixture.sh(&script)).run().ok();
}
