//! `dotenv`.

use super::{probe, set_tool, variables, with_tool};
use crate::support::Run;

#[test]
fn later_files_win_and_passed_variables_win_over_both() {
    let fixture = with_tool("dotenv = ['.env', '.env.absent', '.env.local']\npass_env = ['C']");
    fixture.write(
        ".env",
        "\u{feff}A=1\r\nB=1\r\nC=1\r\nTZ=1\r\nGITHUB_TOKEN=canary\r\nHOST=${UNPASSED}\r\n",
    );
    fixture.write(".env.local", "B=${A}2\nC=2\n");
    let host = [("B", "3"), ("C", "3"), ("TZ", "UTC"), ("UNPASSED", "3")];
    let seen = variables(fixture.boks(["tool"]).envs(host));
    assert_eq!(
        ["A", "B", "C", "TZ", "GITHUB_TOKEN", "HOST"].map(|name| &*seen[name]),
        ["1", "12", "3", "UTC", "canary", "${UNPASSED}"]
    );
    assert_eq!(probe(&fixture, "cat .env then cat .env.local").ok(), "");
    assert!(!variables(&mut fixture.boks(["probe@host"])).contains_key("A"));
}

#[test]
fn a_file_cannot_choose_what_code_loads_or_steer_boks() {
    let fixture = with_tool("dotenv = ['.env']");
    let names = [
        "PATH",
        "HOME",
        "LD_PRELOAD",
        "NODE_OPTIONS",
        "PYTHONPATH",
        "npm_config_registry",
        "BASH_ENV",
        "GIT_SSH_COMMAND",
        "ENV",
    ];
    let lines = names.map(|name| format!("{name}=./planted\n")).concat();
    fixture.write(".env", lines + "NODE_ENV=./planted\nBOKS_ARGS='--cap rw'\n");
    let mut seen = variables(&mut fixture.boks(["tool"]));
    seen.retain(|name, value| value == "./planted" || name == "BOKS_ARGS");
    assert_eq!(seen.keys().collect::<Vec<_>>(), ["NODE_ENV"]);
    fixture
        .boks(["-v", "tool", "write", "a", ""])
        .run()
        .fails(1, &["Read-only", ".env may not set LD_PRELOAD"]);

    fixture.write(".env", "ENV=production");
    assert_eq!(probe(&fixture, "getenv ENV").ok(), "production\n");
    fixture.write("production", "echo planted");
    probe(&fixture, "getenv ENV").fails(1, &["not found"]);
}

#[test]
fn a_file_has_to_be_a_regular_one_inside_the_project() {
    let fixture = with_tool("dotenv = ['.env']");
    fixture.write("../outside", "A=canary");
    fixture.write("config/inside", "A=inside");
    let after = |script: &str| {
        fixture.sh(&format!("rm -rf .env; {script}")).run().ok();
        probe(&fixture, "getenv A")
    };
    assert_eq!(after("ln -s config/inside .env").ok(), "inside\n");
    after("ln -s ../outside .env").fails(125, &[".env", "outside the project", "\"!.env\""]);
    after("mkfifo .env").fails(125, &["not a regular file"]);
    after("truncate -s 2M .env").fails(125, &["1 MiB"]);
    // A Python virtual environment.
    after("mkdir .env").fails(1, &["probe getenv"]);

    fixture.write("../.aws/credentials", "A=canary");
    fixture.symlink(".aws/credentials", "../.env");
    fixture
        .boks(["tool", "env"])
        .current_dir(&fixture.home)
        .run()
        .fails(125, &["protected dotfile"]);
}

#[test]
fn a_file_can_be_taken_off_the_list() {
    let fixture = with_tool("dotenv = ['.env']");
    fixture.write(".env", "A=1\nB: canary");
    let refusal = probe(&fixture, "env").fails(125, &[".env, line 2", "NAME=VALUE"]);
    assert!(!refusal.stderr.contains("canary"));
    set_tool(
        &fixture,
        "dotenv = ['.env']\n[tools.plain]\nalias = 'tool'\ndotenv = ['!.env']",
    );
    assert!(!variables(&mut fixture.boks(["plain"])).contains_key("A"));
}

#[test]
fn a_projects_files_start_at_its_boksrc() {
    let fixture = with_tool("dotenv = ['.env']");
    fixture.write(".boksrc", "tools: { tool: { dotenv: [.env] } }");
    fixture.write(".env", "A=top");
    fixture.write("library/.env", "A=own\nB=own");
    fixture.mkdir("library/.git");
    fixture.boks(["--trust"]).run().ok();
    let seen = variables(
        fixture
            .boks(["tool"])
            .current_dir(fixture.work.join("library")),
    );
    assert_eq!([&seen["A"], &seen["B"]], ["top", "own"]);
}
