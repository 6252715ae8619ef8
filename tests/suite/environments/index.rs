//! The built-in index, with one stand-in image behind all of its names.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::oci::{Image, Layer};
use crate::support::registry::Registry;
use crate::support::{Fixture, Run};

const PROMISED: &str = "rg fd jq yq curl git ssh gh bash cat ls sed grep python python3 pip uv ruff \
    node npm npx ruby php go cargo shellcheck hadolint terraform kubectl helm aws ffmpeg pandoc vim \
    dig nslookup host jupyter zola hugo";

fn stand_in() -> Image {
    Image::scratch().layer(Layer::new().dir("bin"))
}

fn account(registry: &Registry) -> Fixture {
    let fixture = Fixture::new();
    let list = fixture.boks(["--list", "--json"]).run().ok();
    let list: Value = serde_json::from_str(&list).unwrap();
    let images = list["tools"].as_array().unwrap().iter();
    let images = images.filter_map(|tool| tool["image"].as_str()?.split_once('/'));
    let (mut mirrors, host) = (BTreeSet::new(), registry.host());
    for (origin, name) in images.collect::<BTreeSet<_>>() {
        registry.push(name, &stand_in());
        mirrors.insert(format!("[registries.'{origin}']\nmirrors = ['{host}']\n"));
    }
    fixture.config(mirrors.into_iter().collect::<String>());
    fixture
}

fn explain(fixture: &Fixture, line: &str) -> Value {
    let args = ["--explain", "--json"].into_iter().chain(line.split(' '));
    serde_json::from_str(&fixture.boks(args).run().ok()).unwrap()
}

fn values(list: &Value) -> String {
    let values = list.as_array().unwrap().iter();
    let values: Vec<_> = values.map(|item| item["value"].as_str().unwrap()).collect();
    values.join(" ")
}

#[test]
fn every_promised_tool_has_a_plan_with_the_powers_that_the_manual_lists() {
    let registry = Registry::start();
    let fixture = account(&registry);
    let manual = include_str!("../../../docs/index.md");
    let rows: Vec<Vec<_>> = manual.lines().map(|row| row.split('|').collect()).collect();
    for name in PROMISED.split_whitespace() {
        let is_its = |row: &&Vec<&str>| row.len() > 4 && row[1].contains(&format!("`{name}`"));
        let row = rows.iter().find(is_its).expect(name);
        let listed: Vec<_> = row[3].split('`').skip(1).step_by(2).collect();
        assert_eq!(
            values(&explain(&fixture, name)["capabilities"]),
            listed.join(" "),
            "{name}"
        );
    }
}

#[test]
fn servers_get_their_flags_and_versions_become_tags() {
    let registry = Registry::start();
    let fixture = account(&registry);
    let command = |line| values(&explain(&fixture, line)["command"]);
    assert!(command("jupyter lab x").ends_with("jupyter lab --ip 0.0.0.0 x"));
    assert!(command("jupyter --version").ends_with("jupyter --version"));
    assert!(command("zola serve").ends_with("zola serve --interface 0.0.0.0"));
    registry.push("library/python:3.12-slim", &stand_in());
    let image = &explain(&fixture, "python3@3.12")["image"]["value"];
    assert_eq!(image, "docker.io/library/python:3.12-slim");
    fixture
        .boks(["--offline", "rg@13"])
        .run()
        .fails(125, &["comes from Debian"]);
}

#[test]
fn a_tool_of_the_host_brings_none_of_its_entrys_packages_or_members() {
    let fixture = Fixture::new();
    let mut bash = fixture.boks(["--offline", "bash@host", "-c", "echo a | sed s/a/b/"]);
    assert_eq!(bash.run().ok(), "b\n");
}
