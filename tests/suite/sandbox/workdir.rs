//! Where the work directory appears, whatever and wherever it is.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;
use crate::support::Fixture;
use crate::support::oci::{Image, Layer};

#[test]
fn it_is_at_its_host_path_and_at_boks_workdir() {
    let fixture = Fixture::new();
    let file = fixture.write("file", "x");
    let steps = format!(
        "cwd then cat {} then cat /boks/workdir/file",
        file.display()
    );
    assert_eq!(
        fixture.probe("", &steps).run().ok(),
        format!("{}\nxx", fixture.work.display())
    );
}

#[test]
fn its_name_may_hold_anything() {
    let fixture = Fixture::new();
    let names: [&[u8]; 6] = [
        b"a b",
        b"a,ro=b",
        b"a:b",
        b"\xff\xfe",
        b"line\nbreak",
        b"back\\slash\"$x",
    ];
    for name in names.map(OsStr::from_bytes) {
        let folder = fixture.mkdir(name);
        fixture.write(folder.join(".env"), "canary");
        let mut command = fixture.probe("--cap rw", "cwd then write file x then cat .env");
        let output = command.current_dir(&folder).output().unwrap();
        assert_eq!(
            output.stdout,
            [folder.as_os_str().as_bytes(), b"\n"].concat()
        );
        assert_eq!(fixture.read(folder.join("file")), "x");
    }
}

#[test]
fn a_deleted_one_is_an_error() {
    let fixture = Fixture::new();
    let script = format!(
        "mkdir gone; cd gone; rmdir ../gone; {}",
        fixture.probe_line("", "cwd")
    );
    fixture
        .sh(&script)
        .run()
        .fails(125, &["work directory", "deleted"]);
}

#[test]
fn one_reached_by_a_symlink_has_both_names() {
    let fixture = Fixture::new();
    fixture.write("file", "x");
    let link = fixture.symlink("project", fixture.home.join("link"));
    let script = format!(
        "cd ../link; {}",
        fixture.probe_line("", "getenv PWD then cat $PWD/file")
    );
    assert_eq!(
        fixture.sh(&script).run().ok(),
        format!("{}\nx", link.display())
    );
}

#[test]
fn one_that_would_hide_the_images_files_moves_to_boks_workdir() {
    let fixture = Fixture::new();
    let layer = Layer::new()
        .file("usr/own", "image")
        .file("etc/own", "image");
    let image = Image::probe().layer(layer).layout(&fixture, "image");
    for (folder, entry) in [("/", "usr"), ("/usr", "bin"), ("/etc", "passwd")] {
        let mut command = fixture.boks(["--image", &image, "probe"]);
        command.args("cwd then cat /usr/own then cat /etc/own then ls .".split(' '));
        let output = command.current_dir(folder).run().ok();
        assert!(output.starts_with("/boks/workdir\nimageimage"), "{output}");
        assert!(output.contains(&format!("{entry}\n")), "{output}");
    }
}

#[test]
fn from_the_root_the_hosts_processes_devices_and_home_stay_closed() {
    let fixture = Fixture::new();
    let key = fixture.write("../.ssh/key", "canary");
    let readme = fixture.write("README", "text");
    let from_root = |steps: &str| {
        let mut command = fixture.probe("", steps);
        command.current_dir("/");
        command
    };
    for step in [
        "ls proc",
        "ls dev",
        "ls run",
        &format!("cat .{}", key.display()),
    ] {
        refused(from_root(step), DENIED);
    }
    assert_eq!(
        from_root(&format!("cat .{}", readme.display())).run().ok(),
        "text"
    );
    fixture
        .probe("", "")
        .current_dir("/proc")
        .run()
        .fails(125, &["never shown"]);
}

#[test]
fn one_below_a_private_folder_shows_nothing_else_of_it() {
    for parent in ["/tmp", "/var/tmp", "/dev/shm"] {
        let fixture = Fixture::under(parent);
        let canary = fixture.write(fixture.root().join("canary"), "canary");
        fixture.write("file", "x");
        let steps = format!("cwd then cat file then write {parent}/scratch y");
        assert_eq!(
            fixture.probe("", &steps).run().ok(),
            format!("{}\nx", fixture.work.display())
        );
        refused(
            fixture.probe("", &format!("cat {}", canary.display())),
            ABSENT,
        );
        refused(fixture.probe("", "write file y"), READ_ONLY);
        refused(fixture.probe("", "ls .."), DENIED);
        fixture.probe("--cap rw", "write file y").run().ok();
        assert_eq!(fixture.read("file"), "y");
    }
}

#[test]
fn one_below_a_folder_of_the_image_leaves_its_other_entries() {
    let fixture = Fixture::under("/var/tmp");
    let folder = fixture.mkdir("src");
    fixture.write("src/file", "host");
    let layer = Layer::new()
        .file("usr/own", "image")
        .file("usr/lib/deeper", "image")
        .symlink("usr/link", "own");
    let image = Image::probe().layer(layer).layout(&fixture, "image");
    let steps = "cwd then cat file then cat /usr/link then cat /usr/lib/deeper";
    let script = fixture.sh(&format!(
        "cd /usr/src && boks --image {image} probe {steps}"
    ));
    let scene = format!(
        "unshare then mount {} /usr/src none bind then exec",
        folder.display()
    );
    assert_eq!(
        fixture.after(&scene, &script).run().ok(),
        "/usr/src\nhostimageimage"
    );
}

#[test]
fn the_folders_above_cannot_be_listed_so_a_search_fails_rather_than_misses() {
    let fixture = Fixture::new();
    for path in ["..", "../..", "/boks/workdir/.."] {
        refused(fixture.probe("", &format!("ls {path}")), DENIED);
    }
    refused(fixture.probe("--cap rw", "chmod .. 755"), READ_ONLY);
}

#[test]
fn project_shows_all_of_the_project_and_never_home() {
    let fixture = Fixture::new();
    fixture.write("top", "x");
    let folder = fixture.mkdir("a/b");
    let run = |options, steps| {
        let mut command = fixture.probe(options, steps);
        command.current_dir(&folder);
        command
    };
    fixture.mkdir("../.git");
    refused(run("--cap project", "cat ../../top"), ABSENT);
    fixture.mkdir(".git");
    refused(run("", "cat ../../top"), ABSENT);
    assert_eq!(
        run("--cap project", "cat ../../top then cwd").run().ok(),
        format!("x{}\n", folder.display())
    );
    refused(run("--cap project", "write ../../top y"), READ_ONLY);
    refused(run("--cap project", "ls ../../.."), DENIED);
    run("--cap project,rw", "write ../../top y").run().ok();
}

#[test]
fn tmp_itself_is_at_its_host_path_and_tmpdir_moves() {
    let fixture = Fixture::new();
    fixture.write("../tmp/file", "host ");
    let script = format!(
        "cd /tmp && {}",
        fixture.probe_line("", "cat /tmp/file then getenv TMPDIR")
    );
    let scene = "unshare then mount ../tmp /tmp none bind then exec";
    assert_eq!(
        fixture.after(scene, &fixture.sh(&script)).run().ok(),
        "host /var/tmp\n"
    );
}
