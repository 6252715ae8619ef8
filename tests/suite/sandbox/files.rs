//! What the mounts show, and that they hold.

use std::fs;

use super::*;
use crate::support::oci::{Image, Layer};
use crate::support::{Fixture, Session};

#[test]
fn the_work_directory_is_read_only_until_rw() {
    let fixture = Fixture::new();
    fixture.write("file", "old");
    for step in [
        "write file new",
        "write other x",
        "remove file",
        "mkdir new",
        "chmod file 777",
        "rename file moved",
    ] {
        refused(fixture.probe("", step), READ_ONLY);
        refused(fixture.probe("--cap net", step), READ_ONLY);
        refused(fixture.probe("--cap rw,ro", step), READ_ONLY);
    }
    assert_eq!(fixture.probe("", "cat file").run().ok(), "old");
    fixture
        .probe(
            "--cap rw",
            "write file new then mkdir a/b then rename file a/b/file",
        )
        .run()
        .ok();
    assert_eq!(fixture.read("a/b/file"), "new");
}

#[test]
fn what_rw_creates_belongs_to_the_caller_and_follows_the_umask() {
    let fixture = Fixture::new();
    let line = fixture.probe_line("--cap rw", "write file x");
    let stat = fixture
        .sh(&format!("umask 027; {line} && probe stat file"))
        .run()
        .ok();
    assert!(
        stat.starts_with(&format!("100640 {} ", fixture.uid())),
        "{stat}"
    );
}

#[test]
fn nothing_outside_the_work_directory_is_there() {
    let fixture = Fixture::new();
    let canary = fixture.write("../canary", "canary");
    fixture.symlink(&canary, "link");
    let canary = canary.display();
    for options in ["", "--cap rw", "--cap net"] {
        for path in [
            "../canary",
            "link",
            "/boks/workdir/../canary",
            "/usr/bin/env",
            "/etc/shadow",
        ] {
            refused(fixture.probe(options, &format!("cat {path}")), ABSENT);
        }
        refused(fixture.probe(options, &format!("cat {canary}")), ABSENT);
        refused(
            fixture.probe(options, &format!("cat /proc/self/root/..{canary}")),
            ABSENT,
        );
        refused(fixture.probe(options, "write ../new x"), READ_ONLY);
    }
    assert_eq!(
        fixture.probe("--mount ../canary", "cat link").run().ok(),
        "canary"
    );
}

#[test]
fn the_image_is_read_only_even_with_rw() {
    let fixture = Fixture::new();
    for step in [
        "write /new x",
        "write /bin/new x",
        "chmod /bin/probe 777",
        "write /etc/passwd x",
        "mkdir /dev/new",
        "mkdir /boks/new",
    ] {
        refused(fixture.probe("--cap rw", step), READ_ONLY);
    }
}

#[test]
fn scratch_folders_are_writable_private_and_gone_afterwards() {
    let fixture = Fixture::new();
    for folder in ["/tmp", "/var/tmp", "/run", "/dev/shm", "/boks/home"] {
        let steps = format!("ls {folder} then write {folder}/file x then ls {folder}");
        for _ in 0..2 {
            assert_eq!(fixture.probe("", &steps).run().ok(), "file\n");
        }
    }
}

#[test]
fn dev_is_complete_and_holds_nothing_else() {
    let fixture = Fixture::new();
    let names = fixture
        .probe("", "write /dev/null x then ls /dev")
        .run()
        .ok();
    let names: Vec<_> = names.lines().collect();
    assert_eq!(
        names.join(" "),
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    );
    refused(fixture.probe("", "write /dev/full x"), "No space left");
    refused(fixture.probe("", "chmod /dev/null 600"), READ_ONLY);
}

#[test]
fn a_mount_below_the_work_directory_is_read_only_too() {
    let fixture = Fixture::new();
    fixture.mkdir("disk");
    let scene = "unshare then mount none disk tmpfs then write disk/file seen then exec";
    let run = |options, steps| fixture.after(scene, &fixture.probe(options, steps));
    assert_eq!(run("", "cat disk/file").run().ok(), "seen");
    refused(run("", "write disk/file x"), READ_ONLY);
    run("--cap rw", "write disk/file x").run().ok();
}

#[test]
fn a_mount_that_the_host_makes_later_does_not_appear() {
    let fixture = Fixture::new();
    fixture.mkdir("disk");
    let steps = "args started then read-line then ls disk then args listed";
    let host = "read started; probe mount none disk tmpfs then write disk/late x; echo >../go; cat";
    let scene = "unshare root then mount ../project ../project none bind then mount none ../project none shared then exec";
    let run = |tool: String| {
        let script = format!("cd ../project; rm -f ../go; mkfifo ../go; {tool} <>../go | ({host})");
        fixture.after(scene, &fixture.sh(&script)).run().ok()
    };
    assert_eq!(run(fixture.probe_line("", steps)), "\nlisted\n");
    assert_eq!(run(format!("probe {steps}")), "\nlate\nlisted\n");
}

#[test]
fn flags_that_the_kernel_has_locked_are_kept() {
    let fixture = Fixture::new();
    for flags in [
        "nosuid",
        "nodev",
        "noexec",
        "noatime",
        "ro",
        "nosuid nodev noexec noatime",
    ] {
        fixture.mkdir("disk");
        let scene = format!("unshare then mount none disk tmpfs {flags} then exec");
        for options in ["", "--cap rw"] {
            let script = format!("cd disk && {}", fixture.probe_line(options, "ls ."));
            fixture.after(&scene, &fixture.sh(&script)).run().ok();
        }
    }
}

#[test]
fn a_noexec_store_is_named_with_the_setting_that_moves_it() {
    let fixture = Fixture::new();
    let store = fixture.mkdir("../store");
    let mut command = fixture.probe("", "");
    command.env("BOKS_CACHE_DIR", &store);
    let scene = "unshare then mount none ../store tmpfs noexec then exec";
    fixture
        .after(scene, &command)
        .run()
        .fails(126, &["noexec", "BOKS_CACHE_DIR"]);
}

#[test]
fn symlinks_in_an_image_cannot_steer_the_set_up() {
    let fixture = Fixture::new();
    let canary = fixture.mkdir("../canary");
    fixture.write(canary.join("passwd"), "canary:x:7:7::/:/bin/sh\n");
    let places = [
        "dev",
        "proc",
        "etc",
        "boks",
        "tmp",
        "var",
        "run",
        "sys",
        "home",
        "etc/passwd",
        "boks/home",
        "var/tmp",
    ];
    for (index, place) in places.into_iter().enumerate() {
        let target = canary.join(if place == "etc/passwd" { "passwd" } else { "" });
        let target = target.to_str().unwrap();
        let target = if index % 2 == 0 {
            target.into()
        } else {
            format!("{}{target}", "../".repeat(20))
        };
        let image = Image::probe().layer(Layer::new().symlink(place, &target));
        let image = image.layout(&fixture, &format!("image{index}"));
        let steps =
            "write /tmp/a x then write /var/tmp/a x then write /boks/home/a x then cat /etc/passwd";
        let mut command = fixture.boks(["--image", &image, "probe"]);
        command.args(steps.split(' '));
        for mut command in [
            fixture.after(&without(libc::SYS_openat2), &command),
            command,
        ] {
            assert!(!command.run().ok().contains("canary"), "{place}");
        }
    }
    assert_eq!(fs::read_dir(&canary).unwrap().count(), 1);
    assert!(fixture.read(canary.join("passwd")).starts_with("canary:"));
}

#[test]
fn the_images_user_and_workdir_are_ignored() {
    let fixture = Fixture::new();
    let image = Image::probe()
        .set("User", "0")
        .set("WorkingDir", "/proc/self/fd/7");
    let image = image.layout(&fixture, "image");
    let script = format!(
        "boks --image {image} probe cwd then syscall {} 7<..",
        libc::SYS_getuid
    );
    assert_eq!(
        fixture.sh(&script).run().ok(),
        format!("{}\n{}\n", fixture.work.display(), fixture.uid())
    );
}

#[test]
fn a_running_tool_sees_the_hosts_changes_to_the_work_directory() {
    let fixture = Fixture::new();
    let mut session = Session::piped(fixture.probe("", "args started then read-line then cat new"));
    session.expect("started\n");
    fixture.write("new", "fresh");
    session.send("\n").expect("fresh");
}
