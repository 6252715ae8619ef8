//! `--forward`.

use super::*;

#[test]
fn one_service_is_reachable_and_its_neighbour_is_not() {
    let fixture = Fixture::new();
    let run = |options, steps| {
        let servers = "echo-server 127.0.0.1:5432 then echo-server [::1]:5433";
        in_own_network(&fixture, servers, &fixture.probe(options, steps)).run()
    };
    for (options, steps) in [
        ("--forward 5432", "ask 127.0.0.1:5432 hello"),
        ("--forward 5432", "ask [::1]:5432 hello"),
        ("--forward 80:a.test:5432", "ask localhost:80 hello"),
        ("--forward 7000:[::1]:5433", "ask localhost:7000 hello"),
        ("--cap net --forward 5432", "ask localhost:5432 hello"),
    ] {
        assert!(run(options, steps).ok().ends_with("hello"), "{options}");
    }
    run("--forward 5432", "ask localhost:5433").fails(1, &[REFUSED]);
    run("--forward 5432 --cap no-net", "ask localhost:5432").fails(1, &[REFUSED]);
    run("--forward 5432", "getenv https_proxy").fails(1, &["not found"]);
    run("--forward 5434", "ask-and-wait localhost:5434").fails(
        1,
        &["reset", "cannot reach localhost:5434: Connection refused"],
    );
}

#[test]
fn forwards_that_cannot_work_are_refused() {
    let fixture = Fixture::new();
    for (options, cause) in [
        ("-p 3000 --forward 3000", "already published or forwarded"),
        (
            "--forward 3000 --forward 3000:a.test:1",
            "already published or forwarded",
        ),
        ("--forward '3000:a b:1'", "no host name"),
    ] {
        fixture.probe(options, "args").run().fails(125, &[cause]);
    }
}
