//! What `rw` leaves out, because the host would later run or obey it: git's files and boks's.

use super::*;
use crate::support::Fixture;

#[test]
fn rw_leaves_git_directories_read_only_and_in_place() {
    let fixture = Fixture::new();
    fixture.write(".git/config", "[core]\n\thooksPath = tools/hooks\n");
    fixture.write("vendor/lib/.git", "gitdir: ../../.git/modules/lib\n");
    fixture.mkdir(".git/modules/lib/hooks");
    fixture.mkdir(".git/hooks");
    for part in ["HEAD", "objects/x", "refs/x", "hooks/x"] {
        fixture.write(format!("bare.git/{part}"), "");
    }
    fixture.mkdir("tools/hooks");
    let writes = [
        ".git/config",
        ".git/hooks/pre-commit",
        ".git/modules/lib/config",
        "vendor/lib/.git",
        "tools/hooks/pre-commit",
        "bare.git/hooks/update",
    ];
    for path in writes {
        refused(
            fixture.probe("--cap rw", &format!("write {path} x")),
            READ_ONLY,
        );
    }
    for path in [".git", "vendor/lib/.git", "vendor", "tools"] {
        refused(
            fixture.probe("--cap rw", &format!("rename {path} moved")),
            BUSY,
        );
    }
    let mut inside = fixture.probe("--cap rw", "write pre-commit x");
    inside.current_dir(fixture.work.join(".git/hooks"));
    refused(inside, READ_ONLY);
    for path in writes {
        fixture
            .probe("--cap rw,git", &format!("write {path} x"))
            .run()
            .ok();
    }
}

#[test]
fn a_pointer_that_does_not_point_back_shows_nothing() {
    let fixture = Fixture::new();
    let other = fixture.mkdir("../other/.git");
    fixture.write(other.join("config"), "canary");
    fixture.write(other.join("worktrees/real/gitdir"), "/elsewhere/.git\n");
    let read = || fixture.probe("--cap git", "cat ../other/.git/config");
    for target in ["../other/.git", "../other/.git/worktrees/real"] {
        fixture.write(".git", format!("gitdir: {target}\n"));
        refused(read(), ABSENT);
    }
    fixture.write(
        other.join("worktrees/real/gitdir"),
        format!("{}/.git\n", fixture.work.display()),
    );
    assert_eq!(read().run().ok(), "canary");
}

#[test]
fn bokss_own_files_cannot_be_changed_from_above_them() {
    let fixture = Fixture::new();
    fixture.config("");
    fixture.write(".boksrc", "");
    let run = |steps: &str| {
        let mut command = fixture.probe("--cap rw", steps);
        command.current_dir(fixture.root()).run()
    };
    for path in [
        "home/.config/boks/boks.toml",
        "home/.cache/boks/new",
        "home/.local/share/boks/new",
    ] {
        run(&format!("write {path} x")).fails(1, &[DENIED]);
    }
    run("write home/project/.boksrc x").fails(1, &[READ_ONLY]);
    run("chmod bin/boks 700").fails(1, &[READ_ONLY]);
    for path in ["home/.config", "home/.cache", "home", "bin", "bin/boks"] {
        run(&format!("rename {path} moved")).fails(1, &[BUSY]);
    }
    run("write home/new x then write bin/new x").ok();
}

#[test]
fn a_store_or_config_inside_the_project_is_read_only() {
    let fixture = Fixture::new();
    let config = fixture.write("settings/mine.toml", "");
    for step in [
        "write settings/mine.toml x",
        "write store/new x",
        "write data/boks/new x",
    ] {
        let mut command = fixture.probe("--cap rw", step);
        command
            .env("BOKS_CONFIG", &config)
            .env("BOKS_CACHE_DIR", fixture.work.join("store"));
        command.env("XDG_DATA_HOME", fixture.work.join("data"));
        refused(command, READ_ONLY);
    }
}

#[test]
fn an_entrys_rw_lapses_at_home_while_a_typed_one_holds() {
    let fixture = Fixture::new();
    let image = fixture.probe_image();
    fixture.config(format!(
        "[tools]\nw = {{ image = '{image}', command = 'probe', capabilities = ['rw'] }}"
    ));
    let write = |options: &[&str]| fixture.boks([options, &["w", "write", "file", "x"]].concat());
    write(&[]).run().ok();
    refused(write(&["--cap", "ro"]), READ_ONLY);
    write(&[])
        .current_dir(&fixture.home)
        .run()
        .fails(1, &[READ_ONLY]);
    write(&["--cap", "rw"])
        .current_dir(&fixture.home)
        .run()
        .ok();
}
