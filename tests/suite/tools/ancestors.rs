//! `ancestor_files`.

use super::with_tool;
use crate::support::{Fixture, Outcome, Run};

fn from_below(fixture: &Fixture, line: &str) -> Outcome {
    fixture
        .boks(line.split(' '))
        .current_dir(fixture.mkdir("a/b"))
        .run()
}

#[test]
fn the_named_files_show_up_to_the_top_of_the_repository() {
    let fixture = with_tool("ancestor_files = ['.gitignore', '.git']");
    for file in [
        ".git/config",
        ".gitignore",
        "a/.gitignore",
        "a/other",
        "../.gitignore",
    ] {
        fixture.write(file, file);
    }
    let boksrc = fixture.write("a/.boksrc", "");
    let steps = "tool cat ../.gitignore then cat ../../.gitignore then ls ../../.git";
    assert_eq!(from_below(&fixture, steps).ok(), "a/.gitignore.gitignore");
    for file in ["../other", "../../../.gitignore", "../.git"] {
        from_below(&fixture, &format!("tool stat {file}")).fails(1, &["No such file"]);
    }
    from_below(&fixture, "tool ls ..").fails(1, &["Permission denied"]);
    from_below(&fixture, "--cap rw tool write ../.gitignore x")
        .fails(1, &["Read-only file system"]);
    // What shows the whole project is not overruled.
    std::fs::remove_file(boksrc).unwrap();
    let steps = "--cap project,rw tool write ../.gitignore x then ls ../../.git";
    assert_eq!(from_below(&fixture, steps).ok(), "config\n");
}

#[test]
fn none_is_a_way_to_a_secret() {
    let fixture = with_tool("ancestor_files = ['inside', 'outside', 'masked', 'gits', '.env']");
    for file in [".git/config", ".env", "plain", "../private"] {
        fixture.write(file, file);
    }
    for (target, link) in [
        ("plain", "inside"),
        ("../private", "outside"),
        (".env", "masked"),
        (".git/config", "gits"),
    ] {
        fixture.symlink(target, link);
    }
    assert_eq!(from_below(&fixture, "tool cat ../../inside").ok(), "plain");
    for name in ["outside", "masked", "gits", ".env"] {
        from_below(&fixture, &format!("tool cat ../../{name}")).fails(1, &["No such file"]);
    }
}
