//! `caches`.

use super::{probe, set_tool, with_tool};
use crate::support::Run;
use crate::support::session::Session;

#[test]
fn a_cache_lasts_for_one_tool_in_one_project() {
    let fixture = with_tool(
        "caches = ['.cache/go-build', '~/.npm', '.npm/inner']\n[tools.other]\nalias = 'tool'",
    );
    fixture.mkdir(".git");
    fixture.boks(["--explain", "tool"]).run().ok();
    assert!(!fixture.store().join("caches").exists());
    probe(
        &fixture,
        "write ~/.cache/go-build/a one then write ~/.npm/b two then write ~/.cache/c lost",
    )
    .ok();

    let read = |tool: &str, folder: &str| {
        let steps =
            "cat /boks/home/.cache/go-build/a then cat /boks/home/.npm/b then ls /boks/home/.cache";
        fixture
            .boks([tool])
            .args(steps.split(' '))
            .current_dir(fixture.mkdir(folder))
            .run()
    };
    assert_eq!(read("tool", "src").ok(), "onetwogo-build\n");
    read("other", ".").fails(1, &["No such file"]);
    read("tool", "../elsewhere").fails(1, &["No such file"]);
    assert!(!fixture.home.join(".npm").exists());
}

#[test]
fn pruning_takes_a_cache_unless_it_is_in_use() {
    let fixture = with_tool("caches = ['.npm']");
    let steps = "tool write /boks/home/.npm/a kept then args ready then read-line";
    let mut running = Session::piped(fixture.boks(steps.split(' ')));
    running.expect("ready");
    fixture.boks(["--prune", "0s"]).run().ok();
    running.send("\n");
    assert!(running.finish().0.success());
    fixture.boks(["--prune", "1h"]).run().ok();
    assert_eq!(probe(&fixture, "cat ~/.npm/a").ok(), "kept");
    fixture.boks(["--prune", "0s"]).run().ok();
    assert_eq!(probe(&fixture, "ls ~/.npm").ok(), "");
}

#[test]
fn caches_and_dotfiles_nest_either_way() {
    let fixture = with_tool(
        "caches = ['.cargo', '.npm/cache']\ndotfiles = ['~/.npm', { path = '~/.cargo/deep/config.toml', readonly = true }]",
    );
    fixture.write("../.cargo/deep/config.toml", "settings");
    let steps = "cat ~/.cargo/deep/config.toml then write ~/.cargo/a x then mkdir ~/.npm/cache";
    assert_eq!(probe(&fixture, steps).ok(), "settings");
    assert!(fixture.home.join(".npm/cache").exists() && !fixture.home.join(".cargo/a").exists());
}

#[test]
fn a_symlink_left_in_a_cache_steers_nothing() {
    let fixture = with_tool("caches = ['.cache']");
    let outside = fixture.mkdir("../outside");
    probe(
        &fixture,
        &format!("symlink {} ~/.cache/go", outside.display()),
    )
    .ok();
    set_tool(&fixture, "caches = ['.cache/go']");
    probe(&fixture, "write ~/.cache/go/a x").ok();
    set_tool(
        &fixture,
        "caches = ['.cache']\ndotfiles = ['~/.cache/go/env']",
    );
    probe(&fixture, "ls ~/.cache").fails(125, &["cannot prepare the cache", "delete that folder"]);
    assert_eq!(outside.read_dir().unwrap().count(), 0);
}
