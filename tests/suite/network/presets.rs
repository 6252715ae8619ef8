//! `--allow-host @NAME`.

use super::*;
use crate::support::oci::{Image, Layer};

fn allowed(mut explain: Command) -> Vec<String> {
    let text = explain.run().ok();
    let rules = text.lines().filter_map(|line| line.split_once("allow "));
    rules
        .map(|(_, rest)| rest.split([' ', ',']).next().unwrap().into())
        .collect()
}

#[test]
fn a_users_preset_may_extend_another_but_not_itself() {
    let fixture = Fixture::new();
    fixture.config(
        "[presets]\nwork = ['a.test:443', '@github']\ngithub = ['@github', 'b.test']\nloop = ['@loop']\n",
    );
    let rules = allowed(fixture.probe("--explain --allow-host @work", "args"));
    assert_eq!(
        [&rules[0], &rules[1], rules.last().unwrap()],
        ["a.test:443", "github.com", "b.test"]
    );
    fixture
        .probe("--allow-host @loop", "args")
        .run()
        .fails(125, &["includes itself"]);
}

#[test]
fn a_mirror_is_the_users_and_is_told_without_its_password() {
    let fixture = Fixture::new();
    let pip = "[global]\nindex-url = https://me:s3cret@a.test:8443/simple\n";
    fixture.write(fixture.home.join(".config/pip/pip.conf"), pip);
    let npm = "registry=https://b.test/\n//b.test/:_authToken=s3cret\n";
    fixture.write(fixture.home.join(".npmrc"), npm);
    fixture.write(".npmrc", "registry=https://project.test/\n");
    fixture.write("pip.conf", "[global]\nindex-url = https://project.test/\n");

    let options = "--allow-host @pypi --allow-host @npm";
    let rules = allowed(fixture.probe(&format!("--explain {options}"), "args"));
    assert_eq!(rules, ["a.test:8443", "b.test:443"]);
    let told = fixture.probe(options, "env").run().ok();
    assert!(
        told.contains("PIP_INDEX_URL=https://a.test:8443/simple\n"),
        "{told}"
    );
    assert!(told.contains("npm_config_registry=https://b.test/\n") && !told.contains("s3cret"));
}

#[test]
fn an_image_names_its_repositories_but_cannot_aim_at_this_machine() {
    let (fixture, server) = (Fixture::new(), recorder("reached"));
    let host = format!("a.test:{}", server.port);
    let layer = Layer::new()
        .file("etc/apk/repositories", format!("http://{host}/own\n"))
        .file(
            "etc/apt/sources.list",
            "deb https://b.test/debian own main\n",
        );
    let image = Image::probe().layer(layer).layout(&fixture, "with-sources");
    let tool = |options: &str| {
        let line = format!("boks {options} --image {image} probe talk {PROXY}");
        with_names(&fixture, &fixture.sh(&line))
    };
    fixture.pull(&image);
    assert_eq!(allowed(tool("--explain --allow-host @alpine")), [&host[..]]);
    assert!(allowed(tool("--explain --allow-host @debian")).contains(&"b.test:443".into()));

    let refused = tool("--allow-host @alpine").feed(tunnel_to(&host));
    assert!(
        refused.stderr.contains("has a private address"),
        "{refused:?}"
    );
    let named = tool("--allow-host @alpine --allow-host a.test").feed(tunnel_to(&host));
    assert!(named.ok().ends_with("reached"));
    fixture
        .probe("--allow-host @alpine", "args")
        .run()
        .fails(125, &["[presets]"]);
}
