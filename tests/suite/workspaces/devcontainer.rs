//! `devcontainer.json` as a definition.

use crate::support::{Fixture, Run, Workspaces};

const FILE: &str = ".devcontainer/devcontainer.json";

#[test]
fn one_with_comments_and_trailing_commas_works_and_runs_nothing_on_the_host() {
    let account = Workspaces(Fixture::new());
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (image, port) = (account.probe_image(), taken.local_addr().unwrap().port());
    account.write("../data/file", "bound");
    let text = format!(
        r#"// A comment.
        {{
            "name": "demo", /* another */
            "image": "{image}",
            "initializeCommand": "touch ran-on-host",
            "features": {{ "ghcr.io/devcontainers/features/node:1": {{}} }},
            "onCreateCommand": ["write", "/installed", "one"],
            "postCreateCommand": {{ "a": "write ${{containerWorkspaceFolder}}/created two", }},
            "postStartCommand": "write /tmp/started three",
            "forwardPorts": [{port}, "db:5432",],
            "containerEnv": {{ "A": "b", "TOKEN": "${{localEnv:TOKEN}}", "COPY": "${{localEnv:OTHER}}" }},
            "remoteEnv": {{ "PATH": "${{containerEnv:PATH}}:/more" }},
            "mounts": [
                "source=${{localWorkspaceFolderBasename}}-cache,target=/cache,type=volume",
                {{ "source": "${{localEnv:HOME}}/data", "target": "/data", "type": "bind" }},
                "source=/var/run/docker.sock,target=/var/run/docker.sock,type=bind",
            ],
            "remoteUser": "db",
        }}"#
    );
    account.write(FILE, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    account
        .w("up")
        .run()
        .fails(125, &["devcontainer.json", "boks --trust"]);
    account
        .boks(["--trust"])
        .run()
        .fails(0, &["network", "TOKEN", "~/data"]);
    let ignored = [
        "initializeCommand",
        "features",
        "db:5432",
        "containerEnv.COPY",
        "docker.sock",
    ];
    account
        .w("up")
        .env("TOKEN", "t")
        .env("OTHER", "o")
        .run()
        .fails(0, &ignored);
    crate::support::eventually("it has started", || {
        account
            .w("run probe cat /tmp/started")
            .run()
            .status
            .success()
            .then_some(())
    });
    let steps = "run probe cat /installed then cat created then cat /data/file then getenv A then getenv TOKEN then getenv PATH";
    assert_eq!(
        account.w(steps).run().ok(),
        "onetwoboundb\nt\n/usr/bin:/bin:/more\n"
    );
    assert!(!account.work.join("ran-on-host").exists());
    let status = account.status();
    assert_eq!(
        (&status["volumes"][0], &status["ports"][0]["inner"]),
        (&"workspace-cache".into(), &port.into())
    );
}

#[test]
fn what_cannot_be_used_is_named() {
    let account = Workspaces(Fixture::new());
    account.write("../Dockerfile", "FROM scratch");
    let huge = serde_json::json!({
        "containerEnv": { "A": "x".repeat(100_000) },
        "remoteEnv": { "B": "${containerEnv:A}".repeat(10_000) },
    });
    for (text, cause) in [
        (&*huge.to_string(), "limit of 1 MiB"),
        ("{\n\"image\": \"x\"\n\"name\": 1}", "line 2"),
        ("", "expected a JSON object"),
        (r#"{"image": ["x"]}"#, "`image`: expected a string"),
        (
            r#"{"dockerComposeFile": "compose.yml"}"#,
            "Compose is not supported",
        ),
        (
            r#"{"build": {"dockerfile": "../../Dockerfile"}}"#,
            "outside",
        ),
    ] {
        account.write(FILE, text);
        account.boks(["--trust"]).run();
        account.w("up").run().fails(125, &[cause]);
    }
}

#[test]
fn a_list_of_hosts_is_an_allow_list() {
    let account = Workspaces(Fixture::new());
    let approval = |keys: &str| {
        account.write(
            FILE,
            format!(r#"{{"image": "x", "customizations": {{"boks": {{{keys}}}}}}}"#),
        );
        account.boks(["--trust"]).run().fails(0, &[]).stderr
    };
    assert!(approval("").contains(r#""on""#));
    assert!(!approval(r#""allow_hosts": ["a.test"]"#).contains(r#""on""#));
}

#[test]
fn remote_env_sees_container_env_and_then_the_image() {
    let account = Workspaces(Fixture::new());
    let text = serde_json::json!({
        "image": account.probe_image(),
        "containerEnv": { "A": "one", "PATH": "${containerEnv:PATH}:/first" },
        "remoteEnv": {
            "B": "${containerEnv:A}-${containerEnv:A:other}-${containerEnv:UNSET:default}",
            "PATH": "${containerEnv:PATH}:/second",
        },
    });
    account.write(FILE, text.to_string());
    account.boks(["--trust"]).run().ok();
    assert_eq!(
        account.w("run probe getenv B then getenv PATH").run().ok(),
        "one-one-default\n/usr/bin:/bin:/first:/second\n"
    );
}
