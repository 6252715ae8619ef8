//! Files that list packages.

use super::Scene;
use crate::support::Run;
use crate::support::fixture::Outcome;

impl Scene {
    fn listed(&self, file: &str) -> Outcome {
        self.sh(&format!("-e @pip:{file} sh"), "cat /boks/pip/listed")
            .run()
    }
}

#[test]
fn the_content_and_what_it_includes_decide_the_environment() {
    let scene = Scene::new();
    let write = |file, text| scene.fixture.write(file, text);
    write("requirements.txt", "a\n-r more/b.txt\n");
    write("more/b.txt", "b==1\n-c ../pins.txt\n");
    write("pins.txt", "c<2\n");
    let first = scene.listed("requirements.txt").ok();
    assert!(
        ["\nb==1\n", "\nc<2\n"]
            .iter()
            .all(|line| first.contains(line)),
        "{first}"
    );
    write("copy.txt", "\u{feff}a  # why\r\n--requirement=more/b.txt");
    assert_eq!(scene.listed("copy.txt").ok(), first);
    assert_eq!(scene.environments().len(), 1);
    // By now the hash is memoised.
    scene.listed("requirements.txt").ok();
    write("pins.txt", "c<3\n");
    assert!(scene.listed("requirements.txt").ok().contains("c<3"));
}

#[test]
fn a_project_names_its_file_and_the_flag_beats_that() {
    let scene = Scene::new();
    let Scene { fixture, .. } = &scene;
    fixture.write(".boksrc", "tools:\n  sh:\n    environment: '@pip:a.txt'\n");
    fixture.write("a.txt", "from-a\n");
    fixture.write("b.txt", "from-b\n");
    fixture.boks(["--trust"]).run().ok();
    let mut below = scene.sh("sh", "cat /boks/pip/listed");
    assert!(
        below
            .current_dir(fixture.mkdir("sub"))
            .run()
            .ok()
            .contains("from-a")
    );
    let typed = scene.listed("b.txt").ok();
    assert!(typed.contains("from-b") && !typed.contains("from-a"));
}

#[test]
fn a_list_of_names_may_have_comments() {
    let scene = Scene::new();
    scene
        .fixture
        .write("list", "# tools\r\npwd>/a\tpwd>/b # both\r\n\r\n");
    assert_eq!(
        scene.sh("-e @apk:list sh", "cat /a /b").run().ok(),
        "/\n/\n"
    );
}

#[test]
fn a_list_may_be_in_shared_memory_but_not_on_a_stream() {
    let scene = Scene::new();
    let elsewhere = crate::support::Fixture::under("/dev/shm");
    let list = elsewhere.write("r.txt", "from-memory\n");
    assert!(
        scene
            .listed(list.to_str().unwrap())
            .ok()
            .contains("from-memory")
    );
    scene
        .listed("/dev/stdin")
        .fails(125, &["save the list in a file"]);
}

#[test]
fn a_list_cannot_include_a_secret() {
    let scene = Scene::new();
    let Scene { fixture, .. } = &scene;
    let outside = fixture.write("../token", "s3cret\n");
    fixture.write(".env", "s3cret\n");
    fixture.write(".git/config", "s3cret\n");
    fixture.symlink(&outside, "link.txt");
    fixture.symlink(".env", "inner.txt");
    fixture.symlink("..", "up");
    for (file, cause) in [
        ("../token", "outside the project"),
        ("link.txt", "outside the project"),
        ("up/token", "outside the project"),
        (".env", "protected"),
        ("inner.txt", "protected"),
        (".git/config", "protected"),
    ] {
        fixture.write("r.txt", format!("a\n-r {file}\n"));
        scene.listed("r.txt").fails(125, &["line 2", cause]);
        if file != "../token" {
            scene.listed(file).fails(125, &[cause]);
        }
    }
    assert!(scene.listed("../token").ok().contains("s3cret"));
}

#[test]
fn what_cannot_be_installed_is_refused_with_its_cause() {
    let scene = Scene::new();
    let cases: [(&str, &[u8], &str); 12] = [
        (
            "pip:r.txt",
            b"a\n\n-e .\n",
            "line 3: `-e .` needs local files",
        ),
        ("pip:r.txt", b"-r r.txt", "includes itself"),
        (
            "pip:r.txt",
            b"-r gone.txt",
            "gone.txt: there is no such file",
        ),
        ("pip:r.txt", b"\xff\xfea\0", "not UTF-8"),
        ("pip:pyproject.toml", b"", "requirements file"),
        ("npm:package.json", b"{,}", "line 1"),
        (
            "npm:package.json",
            br#"{"devDependencies":{"a":"file:../a"}}"#,
            "needs local files",
        ),
        (
            "npm:package.json",
            br#"{"workspaces":["a"]}"#,
            "`workspaces` needs",
        ),
        ("npm:package-lock.json", b"{}", "the lock of"),
        ("gem:Gemfile", b"source 'x'\ngemspec\n", "line 2"),
        (
            "apt:list",
            b"a\n-oDebug=1",
            "line 2: `-oDebug=1` is not the name",
        ),
        ("apt:list", b"./a.deb", "needs local files"),
    ];
    for (list, text, cause) in cases {
        scene.fixture.write(list.split_once(':').unwrap().1, text);
        scene
            .sh(&format!("-e @{list} sh"), ":")
            .run()
            .fails(125, &[list, cause]);
    }
    scene.listed("missing.txt").fails(125, &["no such file"]);
    let large = std::fs::File::create(scene.fixture.write("large.txt", ""));
    large.unwrap().set_len(1 << 30).unwrap();
    scene.listed("large.txt").fails(125, &["limit of 32 MiB"]);
    assert!(scene.environments().is_empty());
}
