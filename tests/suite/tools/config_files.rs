//! `boks.toml` and `.boksrc` as people save them, and with their mistakes.

use std::path::Path;

use boks::config::project::Project;
use boks::config::user::Config;

use crate::support::{Fixture, Run};

fn tools(toml: &str) -> String {
    format!(
        "{:?}",
        Config::parse(Path::new("boks.toml"), toml).unwrap().tools
    )
}

fn project(yaml: &str) -> Project {
    Project::parse(Path::new(".boksrc"), yaml).unwrap()
}

#[test]
fn a_name_with_dots_needs_no_quotes() {
    let quoted = tools(
        "[tools]\n'python-3.9' = { image = 'a' }\n'python-3.10.1' = 'b'\n'mkfs.ext4' = 'c'\njq = 'd'",
    );
    for toml in [
        "[tools]\npython-3.9 = { image = 'a' }\npython-3.10.1 = 'b'\nmkfs.ext4 = 'c'\njq.image = 'd'",
        "tools.jq = 'd'\n[tools.python-3.9]\nimage = 'a'\n[tools.python-3.10.1]\nimage = 'b'\n[tools.mkfs.ext4]\nimage = 'c'",
    ] {
        assert_eq!(tools(toml), quoted);
    }
    assert_eq!(
        tools("[tools.go-1]\nimage = 'a'\n[tools.go-1.22]\nimage = 'b'"),
        tools("[tools]\ngo-1 = 'a'\n'go-1.22' = 'b'"),
    );
    let config = Config::parse(Path::new(""), "[registries.docker.io]\nmirrors = ['m']").unwrap();
    assert_eq!(
        config.settings().images.registries["docker.io"].mirrors,
        ["m"]
    );
}

#[test]
fn numbers_and_booleans_mean_the_text_that_was_written() {
    assert_eq!(
        tools("[tools.a]\nenv = { A = 3.10, B = true, C = 0x10, D = 2026-01-02 }\nports.x = [80]"),
        tools(
            "[tools.a]\nenv = { A = '3.10', B = 'true', C = '0x10', D = '2026-01-02' }\nports.x = ['80']"
        ),
    );
    assert_eq!(
        project(
            "tools: { a: { env: { A: 3.10, B: True, C: no, D: 007, 1: 1e3 }, ports: { x: [80] } } }"
        ),
        project(
            "tools: { a: { env: { A: '3.10', B: 'True', C: 'no', D: '007', '1': '1e3' }, ports: { x: ['80'] } } }"
        ),
    );
}

#[test]
fn empty_files_and_sections_ask_for_nothing() {
    for yaml in [
        "",
        "\n",
        "# later\n",
        "---\n",
        "tools:\n",
        "compose:\ntools: {}\n",
    ] {
        assert_eq!(project(yaml), Project::default(), "{yaml:?}");
    }
    assert_eq!(project("tools:\n  jq:\n"), project("tools: { jq: {} }"));
    assert_eq!(tools(""), tools("[tools]\n# later"));
}

#[test]
fn a_mistake_in_boks_toml_has_a_file_a_line_and_a_cause() {
    let fixture = Fixture::new();
    let cases: &[(&str, &[&str])] = &[
        (
            "[tools.a]\nimage = 'x'\ncomand = 'y'",
            &["line 3", "unknown key `comand`", "`command`?"],
        ),
        (
            "[tools]\na.image = 'x'\na.capabilites = []",
            &["line 3", "`capabilities`?"],
        ),
        ("\n[tool]", &["line 2", "`tools`?"]),
        ("[global]\npass-env = []", &["line 2", "`pass_env`?"]),
        (
            "[global]\nzzz = 1",
            &["line 2", "the keys here are pass_env, "],
        ),
        (
            "[tools.a]\nsubcommand_index = 1",
            &["line 2", "unknown key `subcommand_index`"],
        ),
        (
            "[tools.a]\n\ncapabilities = [\n'net',\n'network']",
            &["line 5", "unknown capability `network`"],
        ),
        (
            "[tools.a]\ncapabilities = 'net'",
            &["line 2", "expected a list"],
        ),
        (
            "[tools.a]\ndotfiles = [{ path = '~/a', read_only = true }]",
            &["line 2", "`readonly`?"],
        ),
        (
            "[tools.a]\ndotfiles = ['/etc/passwd']",
            &["line 2", "below the home directory"],
        ),
        (
            "[tools.a]\ncaches = ['a/../../b']",
            &["line 2", "below the home directory"],
        ),
        (
            "[tools.a]\ncommand = ''",
            &["line 2", "the command is empty"],
        ),
        (
            "[tools.a]\nports.x = ['99999']",
            &["line 2", "ports from 1 to 65535"],
        ),
        (
            "[tools.a]\npackages = ['ripgrep']",
            &["line 2", "PROVIDER:PACKAGE"],
        ),
        (
            "[tools.a]\nimage = 'x'\nalias = 'b'",
            &["line 3", "not both"],
        ),
        (
            "[tools]\na = 'x'\nb = 'Upper/Case'",
            &["line 3", "image reference"],
        ),
        (
            "[tools.a]\nenv = 'A=hunter2'",
            &["line 2: expected a table\n"],
        ),
        ("[tools]\n'a/b' = 'x'", &["line 2", "not a tool's name"]),
        ("[tools]\na = 'x'\na = 'y'", &["line 3", "duplicate key"]),
        ("[tools]\na-3 = 'x'\na-3.9 = 'y'", &["line 3", "in quotes"]),
        ("[tools]\na = alpine", &["line 2", "quoted"]),
        ("[global]\nfreshness = 7", &["line 2", "\"7d\""]),
        ("[global]\nmax_image_size = 'big'", &["line 2", "100 GiB"]),
        (
            "[global]\nprotected_scan_depth = -1",
            &["line 2", "0 to 255"],
        ),
    ];
    for (toml, phrases) in cases {
        let file = fixture.config(toml);
        let phrases = [&[file.to_str().unwrap()], *phrases].concat();
        fixture.boks(["probe@host"]).run().fails(125, &phrases);
    }
}

#[test]
fn a_mistake_in_boksrc_has_a_file_a_line_and_a_cause() {
    let fixture = Fixture::new();
    let cases: &[(&str, &[&str])] = &[
        (
            "tools:\n  a:\n    capabilites: [net]",
            &["line 3", "unknown key `capabilites`", "`capabilities`?"],
        ),
        ("\ntool: {}", &["line 2", "`tools`?"]),
        (
            "tools:\n  a:\n    image: evil",
            &["line 3", "a project cannot set `image`"],
        ),
        (
            "tools:\n  a:\n    command: evil",
            &["line 3", "a project cannot set `command`"],
        ),
        (
            "tools:\n  a:\n    capabilities:\n      - net\n      - root",
            &["line 5", "unknown capability `root`"],
        ),
        ("tools:\n  a:\n    capabilities: net", &["line 3", "list"]),
        (
            "tools:\n  a:\n    environment: @pip:r.txt",
            &["line 3", "quotes"],
        ),
        (
            "tools:\n  a:\n    env: [A=1]",
            &["line 3", "keys and values"],
        ),
        ("tools:\n  a: {}\n  a: {}", &["line 3", "duplicate"]),
        ("tools:\n\ta: {}", &["line 2", "tab"]),
        ("compose: [a]\n---\ncompose: [b]", &["document"]),
    ];
    for (yaml, phrases) in cases {
        let file = fixture.write(".boksrc", yaml);
        let phrases = [&[file.to_str().unwrap()], *phrases].concat();
        fixture.boks(["--trust"]).run().fails(125, &phrases);
    }
}

#[test]
fn a_file_past_the_limit_or_in_another_encoding_is_refused() {
    let fixture = Fixture::new();
    for file in [fixture.write(".boksrc", ""), fixture.config("")] {
        fixture.write(&file, "#".repeat(1 << 20));
        fixture.boks(["--trust"]).run().ok();
        fixture.write(&file, "#".repeat((1 << 20) + 1));
        fixture.boks(["--trust"]).run().fails(125, &["1 MiB"]);
        fixture.write(&file, b"\n# caf\xe9");
        fixture
            .boks(["--trust"])
            .run()
            .fails(125, &["line 2 is not UTF-8"]);
        fixture.write(&file, "\u{feff}# caf\u{e9}\r\n");
        fixture.boks(["--trust"]).run().ok();
    }
}

#[test]
fn yaml_aliases_cannot_blow_up() {
    let hosts = vec!["host"; 2000].join(",");
    let copies: String = (0..2000).map(|n| format!("  t{n}: *big\n")).collect();
    let yaml = format!("tools:\n  a: &big {{ allow_hosts: [{hosts}] }}\n{copies}");
    let error = Project::parse(Path::new(".boksrc"), &yaml).unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}
