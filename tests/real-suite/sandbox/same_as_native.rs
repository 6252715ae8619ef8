//! Each script runs twice, with the installed tools and with those of an image.

use super::{account, repository};
use crate::support::Run;

#[test]
fn rg_jq_git_and_python_give_the_same_output_and_status() {
    let fixture = account();
    repository(&fixture);
    fixture.write("data.json", r#"{"name": "é", "list": [3, 1, 2]}"#);
    fixture.write(
        "script.py",
        "import sys\nprint(__file__, sys.argv[1:], 'é')\nsys.exit(3)\n",
    );
    let scripts = [
        ("$B rg --sort path -n TODO .", 0),
        ("$B rg --sort path -n TODO", 0),
        ("$B rg TODO \"$PWD/src\"", 0),
        ("$B rg absent .", 1),
        ("$B rg '(' .", 2),
        ("printf 'a\\nb\\n' | $B rg b", 0),
        ("$B rg name <data.json", 0),
        ("$B jq -r .name data.json", 0),
        ("$B jq -e .absent <data.json", 1),
        ("$B jq '{' data.json", 3),
        ("$B jq -n --slurpfile a <(echo 1) '$a'", 0),
        ("$B git log --stat", 0),
        ("$B git status --short", 0),
        ("$B git show absent", 128),
        ("$B python3 script.py -- --help ''", 3),
        (
            "$B python3 -c 'import os; os.kill(os.getpid(), 15)' | cat; exit ${PIPESTATUS[0]}",
            143,
        ),
        (
            "$B git ls-files | $B rg -v ignore | $B jq -R . | $B python3 -c 'print(open(0).read())'",
            0,
        ),
        (
            "$B jq -n 'range(1e6)' | head -1; exit ${PIPESTATUS[0]}",
            141,
        ),
    ];
    for (script, status) in scripts {
        let [native, boxed] = ["", "boks"].map(|prefix| {
            let mut bash = fixture.command("bash");
            bash.args(["-c", script])
                .env("B", prefix)
                .env("LANG", "C.UTF-8");
            bash.env("PATH", format!("{}:/usr/bin", fixture.bin.display()));
            bash.run().fails(status, &[])
        });
        assert_eq!(
            (boxed.stdout, boxed.stderr),
            (native.stdout, native.stderr),
            "{script}"
        );
    }
}

#[test]
fn a_search_of_the_parent_folder_fails_rather_than_misses() {
    let fixture = account();
    fixture.write("../other/file", "match\n");
    fixture
        .boks(["rg", "match", ".."])
        .run()
        .fails(2, &["Permission denied"]);
    assert_eq!(
        fixture
            .boks(["--cap", "paths", "rg", "match", "../other"])
            .run()
            .ok(),
        "../other/file:match\n"
    );
}
