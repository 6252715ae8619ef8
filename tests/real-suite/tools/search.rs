//! `ancestor_files`, with the tool that they are for.

use super::{account, same_as_native, sh};

#[test]
fn rg_in_a_subfolder_obeys_the_gitignore_above() {
    let fixture = account();
    fixture.write(".gitignore", "*.log\n/a/b/built\n");
    for file in ["kept", "debug.log", "built"] {
        fixture.write(format!("a/b/{file}"), "needle");
    }
    sh(&fixture, "git init -q").ok();
    assert_eq!(
        same_as_native(&fixture, "a/b", "rg -l needle ."),
        "./kept\n"
    );
}
