//! The examples of the configuration reference, run. Their registries are swapped for one on
//! loopback, where each image holds the probe.

use super::docs::examples;
use super::variables;
use crate::support::oci::{Image, Layer};
use crate::support::registry::Registry;
use crate::support::{Fixture, Run};

fn account() -> (Fixture, Registry) {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    for name in [
        "jqlang/jq:latest",
        "library/python:3.12-slim",
        "library/python:3.9-slim",
        "gh:latest",
        "vim:latest",
    ] {
        let image = Image::probe().layer(
            Layer::new()
                .symlink("bin/python3", "probe")
                .file("name", name),
        );
        registry.push(name, &image.set("Entrypoint", ["probe"]));
    }
    let hosts = ["ghcr.io", "docker.io", "example.org"].iter();
    fixture.config(hosts.fold(examples("toml")[0].to_owned(), |text, host| {
        text.replace(host, &registry.host())
    }));
    (fixture, registry)
}

#[test]
fn each_name_runs_its_image_directly_and_through_a_shim() {
    let (fixture, _registry) = account();
    let images = [
        ("jq", "jqlang/jq:latest"),
        ("python", "library/python:3.12-slim"),
        ("online", "library/python:3.12-slim"),
        ("python-3.9", "library/python:3.9-slim"),
    ];
    for (tool, image) in images {
        assert_eq!(fixture.boks([tool, "cat", "/name"]).run().ok(), image);
        fixture.boks(["-i", tool]).run().ok();
        assert_eq!(
            fixture
                .sh(&format!("~/.local/share/boks/bin/{tool} cat /name"))
                .run()
                .ok(),
            image
        );
    }
    fixture.boks(["search"]).run().fails(125, &["group"]);
}

#[test]
fn each_tool_gets_what_its_entry_says_and_no_more() {
    let (fixture, registry) = account();
    let boks = |line: &str| fixture.boks(line.split(' ')).run();
    boks(&format!("online connect {}", registry.host())).ok();
    boks(&format!("python connect {}", registry.host())).fails(1, &["refused"]);

    fixture.write(".env", "FROM_FILE=1");
    let host = [("AWS_REGION", "1"), ("AWS_SECRET_ACCESS_KEY", "1")];
    let has = |tool| {
        let seen = variables(fixture.boks([tool]).envs(host));
        ["AWS_REGION", "AWS_SECRET_ACCESS_KEY", "FROM_FILE"].map(|name| seen.contains_key(name))
    };
    assert_eq!(has("online"), [true, false, true]);
    assert_eq!(has("jq"), [true, false, false]);

    boks("gh write /boks/home/.config/gh/hosts.yml login").ok();
    assert_eq!(fixture.read("../.config/gh/hosts.yml"), "login");
    fixture.write("../.vimrc", "set number");
    assert_eq!(
        boks("vim ls /boks/home then cat /boks/home/.vimrc").ok(),
        ".vimrc\nset number"
    );
    boks("vim write /boks/home/.vimrc x").fails(1, &["Read-only file system"]);

    let secret = fixture.write("../.secrets/key", "key");
    let read = |mount: &std::path::Path| {
        boks(&format!(
            "--mount {} jq cat {}",
            mount.display(),
            secret.display()
        ))
    };
    read(&fixture.home).fails(1, &["Permission denied"]);
    assert_eq!(read(&secret).ok(), "key");
}

#[test]
fn the_projects_example_applies_once_it_is_approved() {
    let (fixture, registry) = account();
    let curl = "[tools.curl]\nimage = 'host'\ncommand = 'probe'\n";
    fixture.config(fixture.read("../.config/boks/boks.toml") + curl);
    // These need a package manager or a fixed port. `resolution` checks what they ask for.
    let needs_more = |line: &&str| {
        ["compose:", "environment:", "ports:"]
            .iter()
            .any(|key| line.contains(key))
    };
    let lines: Vec<_> = examples("yaml")[0]
        .lines()
        .filter(|line| !needs_more(line))
        .collect();
    fixture.write(".boksrc", lines.join("\n"));
    let boks = |line: &str| {
        fixture
            .boks(line.split(' '))
            .env("DATABASE_URL", "db")
            .run()
    };
    let connect = format!("curl connect {}", registry.host());
    boks(&connect).fails(125, &["boks --trust", "--no-project"]);
    boks(&format!("--no-project {connect}")).fails(1, &["refused"]);

    boks("--trust").ok();
    boks(&connect).ok();
    for tool in ["python", "python-dev"] {
        let steps = "args runserver typed then getenv DJANGO_DEBUG then getenv DATABASE_URL";
        assert_eq!(
            boks(&format!("{tool} {steps}")).ok(),
            "runserver\n0.0.0.0:8000\ntyped\n1\ndb\n"
        );
    }
}
