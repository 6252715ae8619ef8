//! Services, their ports and their log.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use crate::support::{Run, Workspaces, eventually};

const SERVER: &str = "start: ['sleep 50 then echo-server 127.0.0.1:5432 then pid then sleep 600000']\nready: connect 127.0.0.1:5432";

fn ask(status: &serde_json::Value) -> String {
    let mut stream = TcpStream::connect(status["ports"][0]["host"].as_str().unwrap()).unwrap();
    stream.write_all(b"echo").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn two_worktrees_listen_on_one_inner_port() {
    let account = Workspaces::with(&format!("{SERVER}\nnetwork: {{ ports: ['auto:5432'] }}"));
    let other = account.mkdir("../other");
    account.write("../other/.boksrc", account.read(".boksrc"));
    account.boks(["--trust"]).current_dir(&other).run().ok();
    let statuses = [&account.work, &other].map(|worktree| {
        account
            .w("up")
            .current_dir(worktree)
            .run()
            .fails(0, &["port 5432 is published at 127.0.0.1:"]);
        account.status_in(worktree)
    });
    assert_ne!(statuses[0]["ports"], statuses[1]["ports"]);
    assert_eq!(statuses.each_ref().map(ask), ["echo", "echo"]);
    assert_eq!(account.w("ls").run().ok().matches("running").count(), 2);
}

#[test]
fn a_killed_service_starts_again() {
    let account = Workspaces::with(SERVER);
    account.w("up").run().ok();
    let pid = eventually("it logs its pid", || {
        account
            .w("logs")
            .run()
            .ok()
            .lines()
            .find_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok())
    });
    account.w(&format!("run probe kill {pid} 9")).run().ok();
    eventually("it is back", || {
        (account.w("logs").run().ok().matches("listening").count() == 2).then_some(())
    });
    assert!(
        account
            .w("logs")
            .run()
            .ok()
            .contains("was killed by signal 9; restarting it")
    );
    assert_eq!(account.status()["services"][0]["restarts"], 1);
}

#[test]
fn a_crashing_service_is_given_up_after_five_tries_and_up_tries_anew() {
    let account =
        Workspaces::with("start: ['args tried then cat needed then sleep 600000', 'args once']");
    account.w("up").run().ok();
    eventually("it is given up", || {
        (account.status()["state"] == "degraded").then_some(())
    });
    let log = account.w("logs").run().ok();
    assert_eq!(
        (
            log.matches("] tried").count(),
            log.matches("] once").count()
        ),
        (5, 1),
        "{log}"
    );
    assert!(
        log.contains("No such file") && log.contains("exited with status 1; giving up"),
        "{log}"
    );
    account.write("needed", "");
    account.w("up").run().ok();
    assert_eq!(account.status()["state"], "running");
}

#[test]
fn up_fails_with_the_log_when_ready_does_not_pass() {
    for ready in ["exit 1", "sleep 600000"] {
        let keys =
            format!("start: ['args clue then sleep 600000']\nready: {ready}\nready_timeout: 500ms");
        Workspaces::with(&keys)
            .w("up")
            .run()
            .fails(125, &["did not pass within 500ms", "clue"]);
    }
}

#[test]
fn services_and_their_daemons_get_time_to_finish() {
    let daemon = "spawn probe trap 15 then write trapped x then sleep 700 then write finished x";
    let account = Workspaces::with(&format!("start: ['{daemon}']\nready: cat trapped"));
    account.w("up").run().ok();
    account.w("down").run().ok();
    assert!(account.work.join("finished").exists());
    assert!(account.w("logs").run().ok().contains("got 15"));
}

#[test]
fn a_secret_reaches_commands_and_no_file_or_command_line() {
    let account = Workspaces::with(
        "secrets: [API_KEY]\nsetup: ['getenv API_KEY']\nstart: ['env then sleep 600000']\nimage_setup: ['env']",
    );
    let secret = format!("canary{}", account.root().display()).replace('/', "");
    let up = account
        .w("up")
        .env("API_KEY", &secret)
        .env("OTHER", "other")
        .run();
    assert!(
        up.fails(0, &["[secret]"])
            .stderr
            .lines()
            .all(|line| !line.contains(&secret))
    );
    assert_eq!(
        account
            .w("run probe getenv API_KEY then getenv OTHER")
            .run()
            .stdout,
        format!("{secret}\n")
    );
    eventually("the service has spoken", || {
        account
            .w("logs")
            .run()
            .ok()
            .contains("API_KEY=[secret]")
            .then_some(())
    });
    let search = "echo \"$S\" | grep -rlsFf - ~ /proc/[0-9]*/cmdline";
    assert_eq!(account.sh(search).env("S", &secret).run().stdout, "");
}

#[test]
fn the_network_is_off_unless_the_definition_allows_a_host() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let connect = format!("run probe connect {address} hello");
    let account = Workspaces::with("");
    account.w(&connect).run().fails(1, &["refused"]);
    account
        .w("run probe getenv https_proxy")
        .run()
        .fails(1, &["not found"]);
    account
        .boks(["--cap", "net", "-w", "run", "probe"])
        .run()
        .fails(125, &["only --env"]);

    let account = Workspaces::with(&format!(
        "network: {{ mode: allowlist, allow_hosts: ['{address}'] }}"
    ));
    let proxy = account.w("run probe getenv http_proxy").run().ok();
    let proxy = proxy.trim().trim_start_matches("http://");
    let through_proxy = |to: &str| {
        account
            .w(&format!("run probe connect {proxy}"))
            .arg(format!("CONNECT {to} HTTP/1.1\r\n\r\n"))
            .run()
            .ok()
    };
    through_proxy("refused.test:443");
    eventually("the refusal shows", || {
        account
            .w("status")
            .run()
            .ok()
            .contains("refused.test")
            .then_some(())
    });
    through_proxy(&address.to_string());
    listener.accept().unwrap();
}

#[test]
fn a_secret_stays_out_of_the_log_when_a_glob_names_it_or_colours_split_it() {
    let account =
        Workspaces::with("secrets: ['APP_*']\nsetup: ['getenv APP_WORD', \"args can\\e[1mary\"]");
    let up = account.w("up").env("APP_WORD", "canary").run();
    let log = account.w("logs").run().ok();
    assert!(log.contains("[setup] [secret]"), "{log}");
    assert!(
        !log.contains("canary") && !up.stderr.contains("not set"),
        "{log}{up:?}"
    );
}
