//! curl, git and ssh.

use super::*;

#[test]
fn curl_reaches_the_allowed_host_by_every_protocol_and_no_other() {
    let world = World::new();
    let curl = |options: &str, args: &str| world.run(&format!("boks {options} curl -fsS {args}"));
    for args in [
        "https://a.test/hello",
        "http://A.TEST./hello",
        "-x socks5h://127.0.0.1:61080 https://a.test/hello",
        "--noproxy '*' https://a.test/hello",
    ] {
        assert_eq!(curl("--allow-host a.test", args).ok(), "hello\n", "{args}");
    }
    let upload =
        "head -c 3000000 /dev/zero | boks --allow-host a.test curl -fsS -T - http://a.test/";
    assert_eq!(world.run(upload).ok(), "3000000 bytes");

    let listed = "boks: refused b.test:443; --allow-host b.test allows it";
    for (args, status, phrase) in [
        ("https://b.test/hello", 22, listed),
        (
            "-x socks5h://127.0.0.1:61080 https://b.test/hello",
            97,
            listed,
        ),
        (
            "http://a.test/hello http://b.test/hello",
            22,
            "refused b.test:80",
        ),
        (
            "--noproxy '*' http://127.0.0.42/hello",
            7,
            "Failed to connect",
        ),
        ("--noproxy '*' https://b.test/hello", 6, "Could not resolve"),
    ] {
        curl("--allow-host a.test", args).fails(status, &[phrase]);
        let unproxied = args.trim_start_matches("-x socks5h://127.0.0.1:61080");
        assert!(curl("--cap net", unproxied).ok().ends_with("hello\n"));
    }
}

#[test]
fn git_clones_over_https_and_ssh() {
    let world = World::new();
    let prepare = "cd ../site && git init -qb main made && cd made && echo text >file && git add file \
                   && git -c user.name=Test -c user.email=test@example.org commit -qm first \
                   && git clone -q --bare . ../repo.git && git -C ../repo.git update-server-info";
    world.fixture.sh(prepare).run().ok();
    let (key, ssh) = (
        world.fixture.work.join("key"),
        "ssh -o StrictHostKeyChecking=no",
    );
    let clone = |host: &str, url: &str, folder: &str| {
        world.run(&format!(
            "boks --cap rw --allow-host {host} git -c core.sshCommand='{ssh} -i {}' clone -q {url} {folder} \
             && cat {folder}/file",
            key.display()
        ))
    };
    let (by_https, by_ssh) = ("https://a.test/repo.git", "tester@a.test:site/repo.git");
    clone("b.test", by_https, "no").fails(128, &["refused a.test:443"]);
    clone("b.test", by_ssh, "no").fails(128, &["Could not resolve hostname a.test"]);
    clone("a.test:443", by_ssh, "no").fails(128, &["Connection refused"]);
    assert_eq!(clone("a.test", by_https, "one").ok(), "text\n");
    assert_eq!(clone("a.test", by_ssh, "two").ok(), "text\n");
}

#[test]
fn a_silent_client_is_dropped_but_an_idle_tunnel_is_not() {
    let world = World::new();
    world.fixture.write(
        "idle.py",
        r#"
import socket
tunnel, silent = (socket.create_connection(("127.0.0.1", 61080), 30) for _ in range(2))
tunnel.sendall(b"CONNECT a.test:80 HTTP/1.1\r\n\r\n")
tunnel.recv(100)
silent.sendall(b"CONNECT a.te")
try:
    silent.recv(1)
except ConnectionResetError:
    tunnel.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
    print(tunnel.makefile().read())
"#,
    );
    assert!(
        world
            .run("boks --allow-host a.test python3 idle.py")
            .ok()
            .contains("hello")
    );
}

#[test]
fn a_peer_that_stops_reading_delays_the_end_only_briefly_and_the_loss_is_told() {
    let world = World::new();
    world.fixture.write(
        "flood.py",
        r#"
import socket, sys
if sys.argv[1:]:
    import subprocess
    never_accepted = socket.create_server(("127.0.0.1", 7000))
    sys.exit(subprocess.call(sys.argv[1:]))
peer = socket.create_connection(("127.0.0.1", 7000), 0.5)
try:
    while True:
        peer.sendall(bytes(1 << 16))
except TimeoutError:
    pass
"#,
    );
    let ended = world.run("/usr/bin/python3 flood.py boks --forward 7000 python3 flood.py");
    ended.fails(0, &["did not take the last of what the tool sent"]);
}
