//! `--mount`, `--cap paths`, and output that would vanish with the sandbox.

use super::*;
use crate::support::Fixture;

#[test]
fn a_mount_is_read_only_unless_it_says_rw() {
    let fixture = Fixture::new();
    let folder = fixture.mkdir("../da:ta, too").display().to_string();
    fixture.write("../da:ta, too/file", "x");
    fixture.write("../beside", "canary");
    let write = format!("write '{folder}/file' y");
    assert_eq!(
        fixture
            .probe(
                &format!("--mount '{folder}'"),
                &format!("cat '{folder}/file'")
            )
            .run()
            .ok(),
        "x"
    );
    refused(
        fixture.probe(&format!("--cap rw --mount '{folder}'"), &write),
        READ_ONLY,
    );
    refused(
        fixture.probe(&format!("--mount '{folder}'"), "cat ../beside"),
        ABSENT,
    );
    refused(
        fixture.probe(&format!("--mount '{folder}:rw'"), "write file x"),
        READ_ONLY,
    );
    fixture
        .probe(&format!("--mount '{folder}:rw'"), &write)
        .run()
        .ok();
    assert_eq!(fixture.read("../da:ta, too/file"), "y");
}

#[test]
fn a_mount_that_cannot_be_had_is_an_error() {
    let fixture = Fixture::new();
    fixture.symlink(fixture.mkdir("../private"), "data");
    for (path, cause) in [
        ("absent", ABSENT),
        ("/", "its own"),
        ("/proc", "its own"),
        ("/run", "its own"),
        ("data", "symlink"),
    ] {
        fixture
            .probe(&format!("--mount {path}"), "")
            .run()
            .fails(125, &["cannot mount", cause]);
    }
}

#[test]
fn paths_shows_what_the_arguments_name_and_no_more() {
    let fixture = Fixture::new();
    let file = fixture.write("../data/file", "x").display().to_string();
    fixture.write("../data/beside", "canary");
    fixture.symlink("../data/beside", "link");
    refused(fixture.probe("", &format!("cat {file}")), ABSENT);
    assert_eq!(
        fixture
            .probe("--cap paths", &format!("cat {file}"))
            .run()
            .ok(),
        "x"
    );
    assert_eq!(
        fixture.probe("--cap paths", "cat ../data/file").run().ok(),
        "x"
    );
    fixture.symlink(&file, "other");
    assert!(
        fixture
            .probe("--cap paths", &format!("args --in={file} then cat other"))
            .run()
            .ok()
            .ends_with('x')
    );
    refused(
        fixture.probe("--cap paths", &format!("cat {file} then cat link")),
        ABSENT,
    );
    refused(
        fixture.probe("--cap paths", &format!("write {file} y")),
        READ_ONLY,
    );
    fixture
        .probe("--cap paths,rw", &format!("write {file} y"))
        .run()
        .ok();
    assert_eq!(fixture.read(&file), "y");
}

#[test]
fn paths_opens_no_secret_and_no_system_folder() {
    let fixture = Fixture::new();
    fixture.write("../.ssh/key", "canary");
    fixture.write("../other/.env", "canary");
    for path in [
        "../.ssh/key",
        "../other/.env",
        "/etc/passwd",
        "/proc/self/environ",
    ] {
        let mut command = fixture.probe(
            "--cap paths",
            &format!("args / /etc .. ../other then cat {path}"),
        );
        let outcome = command.env("SECRET", "canary").run();
        assert!(
            !outcome.stdout.contains("canary") && !outcome.stdout.contains("daemon"),
            "{outcome:?}"
        );
        assert_ne!(outcome.status.code(), Some(125), "{outcome:?}");
    }
}

#[test]
fn paths_with_rw_delivers_a_new_file_without_showing_its_folder() {
    let fixture = Fixture::new();
    fixture.write("../out/beside", "canary");
    fixture.symlink("../out/beside", "link");
    fixture
        .probe("--cap paths,rw", "write ../out/new x")
        .run()
        .ok();
    assert_eq!(fixture.read("../out/new"), "x");
    refused(
        fixture.probe("--cap paths,rw", "write ../out/other x then cat link"),
        ABSENT,
    );
    refused(
        fixture.probe("--cap paths,rw", "write ../.profile x"),
        READ_ONLY,
    );
    assert_eq!(
        fixture.sh("ls -A ../out").run().ok(),
        "beside\nnew\nother\n"
    );
}

#[test]
fn output_to_the_private_tmp_is_never_lost_in_silence() {
    let fixture = Fixture::new();
    let folder = Fixture::under("/tmp");
    let output = folder.work.join("output");
    let write = format!(
        "mkdir {} then write {} x",
        folder.work.display(),
        output.display()
    );

    fixture
        .probe("--cap rw", &write)
        .run()
        .fails(125, &["would be lost", "--cap paths"]);
    fixture
        .probe("-q", &write)
        .run()
        .fails(0, &["discarded", "--cap paths"]);
    assert!(!output.exists());
    assert_eq!(fixture.probe("", "args /tmp/only-named").run().stderr, "");
    fixture.probe("--cap paths,rw", &write).run().ok();
    assert_eq!(fixture.read(output), "x");
}

#[test]
fn no_spelling_of_the_private_tmp_lets_mv_destroy_a_file() {
    let fixture = Fixture::under("/tmp");
    fixture.write("file", "x");
    fixture.symlink("/var/tmp", "out");
    let climb = "./../../../moved";
    for words in [
        ["file", "out/"],
        ["file", "out/moved"],
        ["-t/var/tmp", "file"],
        ["file", climb],
    ] {
        let mut command = fixture.boks(["--cap", "rw", "mv@host"]);
        command.args(words).run().fails(125, &["would be lost"]);
    }
    fixture.symlink(fixture.mkdir("folder"), "in");
    fixture
        .boks(["--cap", "rw", "mv@host", "file", "in/"])
        .run()
        .ok();
    assert_eq!(fixture.read("folder/file"), "x");
}

#[test]
fn output_that_is_only_named_after_an_argument_is_missed_too() {
    let fixture = Fixture::new();
    fixture.write("file", "x");
    for words in [
        ["split@host", "file", "/tmp/part"],
        ["sort@host", "-o/tmp/sorted", "file"],
    ] {
        fixture
            .boks(words)
            .run()
            .fails(0, &["discarded", "--cap paths"]);
    }
}

#[test]
fn naming_the_work_directory_keeps_it_writable() {
    Fixture::new()
        .probe("--cap rw --mount .", "write file x")
        .run()
        .ok();
}
