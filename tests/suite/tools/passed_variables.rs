//! `pass_env`, `env` and the protected variables.

use super::{set_tool, settle, variables, with_tool};
use crate::support::{Fixture, Run};

const HOST: [&str; 4] = [
    "AWS_REGION",
    "AWS_SECRET_ACCESS_KEY",
    "GITHUB_TOKEN",
    "MINE",
];

/// Which of `HOST` the tool gets.
fn passed(fixture: &Fixture, options: &[&str]) -> String {
    let mut boks = fixture.boks(options);
    let mut seen = variables(boks.arg("tool").envs(HOST.map(|name| (name, "host"))));
    seen.retain(|_, value| value == "host");
    seen.into_keys().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_protected_name_passes_only_when_a_tool_or_a_flag_names_it() {
    let fixture = with_tool("");
    assert_eq!(passed(&fixture, &["--env", "GITHUB_TOKEN"]), "GITHUB_TOKEN");
    let cases = [
        ("", ""),
        (
            "[global]\npass_env = ['AWS_*', 'GITHUB_TOKEN']",
            "AWS_REGION",
        ),
        ("pass_env = ['*']", "AWS_REGION MINE"),
        (
            "pass_env = ['AWS_SECRET_ACCESS_KEY']",
            "AWS_SECRET_ACCESS_KEY",
        ),
        ("[tools.other]\nimage = 'host'\npass_env = ['MINE']", ""),
        (
            "pass_env = ['*']\n[global]\nprotected_env_vars = ['MI*', '!GITHUB_TOKEN']",
            "AWS_REGION GITHUB_TOKEN",
        ),
    ];
    for (keys, expected) in cases {
        set_tool(&fixture, keys);
        assert_eq!(passed(&fixture, &[]), expected, "{keys}");
    }
}

#[test]
fn the_callers_value_beats_the_same_entrys_but_not_a_flags() {
    let fixture =
        with_tool("pass_env = ['MINE', 'UNSET']\nenv = { MINE = 'entry', UNSET = 'entry' }");
    assert_eq!(passed(&fixture, &[]), "MINE");
    assert_eq!(passed(&fixture, &["--env", "MINE=flag"]), "");
    assert_eq!(variables(&mut fixture.boks(["tool"]))["UNSET"], "entry");
}

#[test]
fn a_secret_is_written_nowhere_but_the_tools_environment() {
    let fixture =
        with_tool("dotenv = ['.env']\npass_env = ['GITHUB_TOKEN']\nenv = { API_KEY = 'canary' }");
    fixture.write(".env", "FROM_FILE=canary");
    fixture.write(
        ".boksrc",
        "tools: { tool: { env: { DB_PASSWORD: canary } } }",
    );
    fixture.boks(["--trust"]).run().ok();
    settle();
    let boks = |line: &str| {
        fixture
            .boks(line.split(' '))
            .env("GITHUB_TOKEN", "canary")
            .run()
    };
    assert_eq!(boks("tool env").ok().matches("canary").count(), 4);
    for line in [
        "-v --explain tool",
        "--explain --json tool",
        "-v tool cat /proc/self/cmdline",
        "--list --json",
    ] {
        let outcome = boks(line).fails(0, &[]);
        assert!(!format!("{outcome:?}").contains("canary"), "{outcome:?}");
    }
    assert!(boks("--explain tool").ok().contains("FROM_FILE"));
    fixture
        .sh("grep -r canary ~/.cache ~/.local")
        .run()
        .fails(1, &[]);
}
