//! pip, npm and apt through their presets.

use super::*;

const WHEEL: &str = "mkdir -p ../site/simple/demo ../wheel/demo-1.dist-info && cd ../wheel
    echo 'print(1)' >demo.py
    printf 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n' >demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >demo-1.dist-info/WHEEL
    touch demo-1.dist-info/RECORD
    /usr/bin/python3 -m zipfile -c ../site/demo-1-py3-none-any.whl *";

impl World {
    /// The names that a preset stands for. The site takes them on, in place of the real hosts.
    fn stand_in_for(&self, preset: &str, tool: &str) -> Vec<String> {
        let text = self
            .fixture
            .boks(["--explain", "--allow-host", preset, tool])
            .run()
            .ok();
        let rules = text
            .lines()
            .filter_map(|line| line.split_once("allow ")?.1.split_once(':'));
        let names: Vec<_> = rules.map(|(name, _)| name).collect();
        self.certify(&names);
        names.into_iter().map(str::to_owned).collect()
    }
}

/// The site is on loopback, which a preset reaches only if the machine's own copy of the package
/// manager names the host. This does the same on a machine that has none.
fn vouching_for(names: &[String]) -> String {
    names
        .iter()
        .map(|name| format!(" --allow-host {name}"))
        .collect()
}

#[test]
fn pip_installs_from_its_default_index_or_the_users_mirror() {
    let world = World::new();
    world.fixture.sh(WHEEL).run().ok();
    let link = |host: &str| {
        let page =
            format!("<!DOCTYPE html><a href='https://{host}/demo-1-py3-none-any.whl'>demo</a>");
        world.fixture.write("../site/simple/demo/index.html", page);
    };
    let install = |more: &str| {
        world.run(&format!(
            "rm -rf out; boks --cap rw --allow-host @pypi {more} pip install -q \
             --retries 0 --disable-pip-version-check --target out demo && cat out/demo.py"
        ))
    };
    let names = world.stand_in_for("@pypi", "pip");
    link(names.last().unwrap());
    assert_eq!(install(&vouching_for(&names)).ok(), "print(1)\n");

    let settings = "[global]\nindex-url = https://a.test/simple\n";
    world.fixture.write("../.config/pip/pip.conf", settings);
    link("b.test");
    install("").fails(1, &["refused b.test:443; --allow-host b.test allows it"]);
    link("a.test");
    assert_eq!(install("").ok(), "print(1)\n");
}

#[test]
fn npm_installs_from_its_default_registry_or_the_users_mirror() {
    let world = World::new();
    world.fixture.write(
        "../package/package.json",
        r#"{"name": "demo", "version": "1.0.0"}"#,
    );
    world
        .fixture
        .sh("tar -czf ../site/demo.tgz -C .. package")
        .run()
        .ok();
    let link = |name: &str, host: &str| {
        let dist = serde_json::json!({ "tarball": format!("https://{host}/demo.tgz") });
        let version = serde_json::json!({ "name": name, "version": "1.0.0", "dist": dist });
        let versions = serde_json::json!({ "name": name, "versions": { "1.0.0": version } });
        world
            .fixture
            .write(format!("../site/{name}"), versions.to_string());
    };
    let install = |more: &str, name: &str| {
        world.run(&format!(
            "rm -rf node_modules; boks --cap rw --allow-host @npm {more} npm install --no-save \
             --no-audit --no-update-notifier --fetch-retries 0 {name} && test -f node_modules/{name}/package.json"
        ))
    };
    let names = world.stand_in_for("@npm", "npm");
    link("demo", &names[0]);
    install(&vouching_for(&names), "demo").ok();

    let npmrc = |line| {
        world
            .fixture
            .write("../.npmrc", format!("cafile=~/site.pem\n{line}\n"))
    };
    npmrc("registry=https://a.test/");
    link("demo", "b.test");
    install("", "demo").fails(1, &["refused b.test:443"]);
    link("demo", "a.test");
    install("", "demo").ok();

    npmrc("@co:registry=https://b.test/");
    link("@co/demo", "b.test");
    install("", "@co/demo").ok();
}

#[test]
fn apt_downloads_from_the_hosts_mirror() {
    let world = World::new();
    world.fixture.write(
        "../site/debian/dists/bookworm/Release",
        "Suite: bookworm\nComponents: main\n",
    );
    world.fixture.write(
        "../apt/sources.list",
        "deb http://a.test/debian bookworm main\n",
    );
    world.fixture.mkdir("lists/partial");
    let update = "boks --cap rw --allow-host @debian apt-get update -o Dir::State::lists=$PWD/lists \
                  -o Dir::Cache=$PWD -o Acquire::Retries=0 --allow-insecure-repositories";
    let said = world.run(&format!(
        "probe unshare then mount ../apt /etc/apt none bind then exec {update}"
    ));
    let fetched = "http://a.test/debian bookworm Release [33 B]";
    assert!(said.stdout.contains(fetched), "{said:?}");
}
