//! PostgreSQL, Redis and a web server in two worktrees at once.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;

use crate::support::registry::real;
use crate::support::{Run, Workspaces, eventually};

const DEFINITION: &str = r#"
image_setup:
  - apt-get update && apt-get install -y --no-install-recommends postgresql redis-server busybox
env: { PGDATA: /data/postgres/cluster, PGDATABASE: postgres, PATH: "/usr/lib/postgresql/15/bin:/usr/bin" }
setup: ["test -d $PGDATA || initdb --no-sync"]
start: ["postgres", "redis-server --save ''", "busybox httpd -f -p 3000"]
ready: "pg_isready && redis-cli ping && busybox wget -q -O- localhost:3000/name"
volumes: ["db:/data/postgres"]
network: { ports: ["auto:5432", "auto:6379", "auto:3000"] }
"#;

#[test]
fn two_worktrees_run_the_same_services_and_their_rows_survive() {
    let account = Workspaces(real::account());
    account.define(&format!(
        "image: {}{DEFINITION}",
        real::reference("debian:latest")
    ));
    let script = "git init -q && git add -A && git -c user.name=T -c user.email=t@example.org commit -qm first && git worktree add -q ../second";
    account.sh(script).run().ok();
    account.boks(["--trust"]).run().ok();
    let worktrees = [account.work.clone(), account.home.join("second")];
    let run = |worktree: &Path, words: &str| {
        let mut command = account.w(words);
        command.envs(std::env::var_os("SSL_CERT_FILE").map(|file| ("SSL_CERT_FILE", file)));
        command.current_dir(worktree).run()
    };
    let ask = |worktree: &Path, port: usize, question: &[u8]| {
        let status = account.status_in(worktree);
        let mut stream =
            TcpStream::connect(status["ports"][port]["host"].as_str().unwrap()).unwrap();
        stream.write_all(question).unwrap();
        BufReader::new(stream)
    };

    for (index, worktree) in worktrees.iter().enumerate() {
        account.write(worktree.join("name"), format!("tree{index}"));
        let up = run(worktree, "up").fails(0, &[]);
        assert_eq!(up.stderr.contains("image_setup"), index == 0, "{up:?}");
        run(
            worktree,
            &format!("run psql -c 'create table t as select {index} as n'"),
        )
        .ok();
        run(worktree, &format!("run redis-cli set n {index}")).ok();
    }
    for (index, worktree) in worktrees.iter().enumerate() {
        let ssl_request = [0, 0, 0, 8, 4, 210, 22, 47];
        assert!(matches!(
            ask(worktree, 0, &ssl_request).fill_buf().unwrap(),
            b"N" | b"S"
        ));
        assert_eq!(
            ask(worktree, 1, b"GET n\r\n")
                .lines()
                .nth(1)
                .unwrap()
                .unwrap(),
            index.to_string()
        );
        let page =
            std::io::read_to_string(ask(worktree, 2, b"GET /name HTTP/1.0\r\n\r\n")).unwrap();
        assert!(page.ends_with(&format!("tree{index}")), "{page}");
    }

    let first = &*worktrees[0];
    let rows = |worktree| run(worktree, "run psql -Atc 'select n from t'").ok();
    for verb in ["down", "rm", "up --recreate"] {
        run(first, verb).ok();
        assert_eq!(rows(first), "0\n", "{verb}");
    }
    let log = run(first, "logs").ok();
    assert!(
        log.contains("database system is shut down") && !log.contains("not properly shut down"),
        "{log}"
    );

    account.kill_supervisor();
    assert_eq!((&*rows(first), &*rows(&worktrees[1])), ("0\n", "1\n"));

    run(first, "run sh -c 'kill -9 $(busybox pidof redis-server)'").ok();
    eventually("Redis is back", || {
        let is_logged = run(first, "logs").ok().contains("restarting it");
        (is_logged && run(first, "run redis-cli ping").stdout == "PONG\n").then_some(())
    });
}
