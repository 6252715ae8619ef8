//! What `create` takes up after a failure or a deletion.

use super::*;

#[test]
fn a_failed_create_can_be_run_again() {
    for isolation in ISOLATIONS {
        let account = account(&format!("isolation = '{isolation}'"));
        agent(&account, "create one --setup-hook false", "").fails(125, &["`false` failed"]);
        agent(&account, "enter one", "").fails(125, &["unfinished"]);
        agent(&account, "create one --setup-hook true", COMMIT).ok();
    }
}

#[test]
fn a_deleted_worktree_comes_back_with_its_files() {
    for isolation in ISOLATIONS {
        let account = account(&format!("isolation = '{isolation}'"));
        agent(&account, "create one", COMMIT).ok();
        std::fs::remove_dir_all(path_of(&account, "one")).unwrap();
        agent(&account, "enter one", "").fails(125, &["boks -w create one"]);
        let mended = agent(&account, "create one", "git status --short; cat file");
        assert_eq!(mended.ok(), "work\n");
    }
}
