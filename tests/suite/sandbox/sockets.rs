//! The network, and the host's sockets and FIFOs.

use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use rustix::fs::{FileType, Mode, OFlags};

use super::*;
use crate::support::oci::{Image, Layer};
use crate::support::{Fixture, Session};

fn listen(fixture: &Fixture, path: &str) -> UnixListener {
    let path = fixture.work.join(path);
    fixture.mkdir(path.parent().unwrap());
    let listener = UnixListener::bind(&path).unwrap();
    listener.set_nonblocking(true).unwrap();
    fixture.own(&path);
    listener
}

#[test]
fn a_listener_on_the_host_is_out_of_reach_until_net() {
    let fixture = Fixture::new();
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let connect = |word| format!("connect {} {word}", tcp.local_addr().unwrap());
    let send = |word| format!("udp {} {word}", udp.local_addr().unwrap());
    for options in ["", "--cap rw", "--cap net,no-net"] {
        refused(
            fixture.probe(options, &connect("leaked")),
            "Connection refused",
        );
        fixture.probe(options, &send("leaked")).run().ok();
    }
    fixture
        .probe(
            "--cap net",
            &format!("{} then {}", connect("granted"), send("granted")),
        )
        .run()
        .ok();
    assert_eq!(
        std::io::read_to_string(tcp.accept().unwrap().0).unwrap(),
        "granted"
    );
    let mut first = [0; 7];
    udp.recv(&mut first).unwrap();
    assert_eq!(&first, b"granted");
}

#[test]
fn without_a_network_local_sockets_still_work() {
    let fixture = Fixture::new();
    let steps = "echo-server 127.0.0.1:8000 then ask localhost:8000 one then unix-server @name then unix @name \
                 then unix-server /tmp/socket then unix /tmp/socket";
    assert!(fixture.probe("", steps).run().ok().ends_with("one"));
    fixture
        .probe("--cap rw", "unix-server own then unix own")
        .run()
        .ok();
}

#[test]
fn a_confined_tool_has_no_sockets_until_it_has_a_network() {
    let fixture = Fixture::new();
    let image = fixture.probe_image();
    fixture.config(format!(
        "[tools]\nc = {{ image = '{image}', command = 'probe', confined = true }}"
    ));
    refused(
        fixture.boks(["c", "unix-server", "/tmp/socket"]),
        NOT_PERMITTED,
    );
    refused(
        fixture.boks(["c", "echo-server", "127.0.0.1:0"]),
        NOT_PERMITTED,
    );
    fixture
        .boks(["--cap", "net", "c", "echo-server", "127.0.0.1:0"])
        .run()
        .ok();
}

#[test]
fn sockets_and_fifos_in_the_work_directory_receive_nothing() {
    let fixture = Fixture::new();
    let stream = listen(&fixture, "run/stream");
    let datagram = UnixDatagram::bind(fixture.work.join("datagram")).unwrap();
    datagram.set_nonblocking(true).unwrap();
    let fifo = fixture.work.join("fifo");
    rustix::fs::mknodat(rustix::fs::CWD, &fifo, FileType::Fifo, Mode::from(0o600), 0).unwrap();
    let mut fifo = std::fs::File::from(
        rustix::fs::open(
            fifo,
            OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .unwrap(),
    );
    fixture.own(&fixture.work);

    for options in ["", "--cap net", "--cap rw"] {
        for step in ["unix run/stream x", "unix-datagram datagram x"] {
            fixture.probe(options, step).run().fails(1, &["probe unix"]);
        }
    }
    fixture
        .probe("", "write fifo x")
        .run()
        .fails(1, &["probe write"]);
    assert!(stream.accept().is_err() && datagram.recv(&mut [0]).is_err());
    assert_eq!(fifo.read(&mut [0]).unwrap(), 0);

    let steps = "unix run/stream x then unix-datagram datagram x then write fifo x";
    fixture
        .probe("--mount run/stream --mount datagram --mount fifo:rw", steps)
        .run()
        .ok();
    assert!(stream.accept().is_ok() && datagram.recv(&mut [0]).is_ok());
    assert_eq!(fifo.read(&mut [0]).unwrap(), 1);
}

#[test]
fn a_socket_that_the_scan_cannot_find_is_closed_from_linux_7_1_and_disclosed_before() {
    let fixture = Fixture::new();
    let mut session =
        Session::piped(fixture.probe("", "args started then read-line then unix late x"));
    session.expect("started");
    let late = listen(&fixture, "late");
    session.send("\n");
    session.finish();
    let is_disclosed = fixture
        .probe("--explain", "")
        .run()
        .ok()
        .contains("only if the scan found them");
    let is_open = landlock_abi() < 9;
    assert_eq!((late.accept().is_ok(), is_disclosed), (is_open, is_open));
}

#[test]
fn net_leaves_out_abstract_sockets_from_linux_6_12_and_says_so_before() {
    let fixture = Fixture::new();
    let name = fixture.root().to_str().unwrap();
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    listener.set_nonblocking(true).unwrap();
    refused(
        fixture.probe("", &format!("unix @{name}")),
        "Connection refused",
    );
    fixture.probe("--cap net", &format!("unix @{name}")).run();
    let is_disclosed = fixture
        .probe("--explain --cap net", "")
        .run()
        .ok()
        .contains("abstract sockets");
    let is_open = landlock_abi() < 6;
    assert_eq!(
        (listener.accept().is_ok(), is_disclosed),
        (is_open, is_open)
    );
}

#[test]
fn the_ssh_agent_is_its_own_grant_and_one_socket() {
    let fixture = Fixture::new();
    let (agent, beside) = (
        listen(&fixture, "../run/agent"),
        listen(&fixture, "../run/beside"),
    );
    let run = |options: &str, steps: &str| {
        let mut command = fixture.probe(options, steps);
        command.env("SSH_AUTH_SOCK", fixture.home.join("run/agent"));
        command
    };
    for options in ["--cap net", "--cap ssh-agent,no-net"] {
        refused(run(options, "getenv SSH_AUTH_SOCK"), "not found");
        refused(run(options, "unix ../run/agent"), ABSENT);
    }
    refused(run("--cap ssh-agent", "unix ../run/beside"), ABSENT);
    assert!(agent.accept().is_err() && beside.accept().is_err());
    let inside = run("--cap ssh-agent", "getenv SSH_AUTH_SOCK").run().ok();
    run("--cap ssh-agent", &format!("unix {inside}")).run().ok();
    agent.accept().unwrap();
}

#[test]
fn net_resolves_as_the_host_does_through_symlinks_on_both_sides() {
    let fixture = Fixture::new();
    let layer = Layer::new().symlink("etc/resolv.conf", "../run/absent/resolv.conf");
    let image = Image::probe().layer(layer).layout(&fixture, "image");
    let stub = fixture.write("../stub.conf", "nameserver 127.0.0.53\n");
    fixture.symlink(stub, "../etc/resolv.conf");
    fixture.write("../etc/hosts", "127.0.0.7 listed.test\n");
    let scene =
        "unshare net then mount ../etc /etc none bind then dns-server 127.0.0.53:53 then run";
    let resolve = |options: &str, name| {
        let command = fixture.boks([
            "--cap", options, "--image", &image, "probe", "resolve", name,
        ]);
        fixture.after(scene, &command)
    };
    assert_eq!(resolve("net", "name.test:1").run().ok(), "127.0.0.42:1\n");
    assert_eq!(resolve("net", "listed.test:1").run().ok(), "127.0.0.7:1\n");
    refused(resolve("no-net", "name.test:1"), "failed to lookup");
}

#[test]
fn net_brings_the_hosts_proxy_and_ca_trust() {
    let fixture = Fixture::new();
    let bundle = fixture.write("../company.pem", "company");
    let run = |options: &str, steps: &str| {
        let mut command = fixture.probe(options, steps);
        command
            .env("https_proxy", "http://proxy.test")
            .env("SSL_CERT_FILE", &bundle);
        command
    };
    refused(run("", "getenv https_proxy"), "not found");
    assert_eq!(
        run("--cap net", "getenv https_proxy").run().ok(),
        "http://proxy.test\n"
    );
    for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"] {
        let inside = run("--cap net", &format!("getenv {name}")).run().ok();
        assert_eq!(
            run("--cap net", &format!("cat {inside}")).run().ok(),
            "company"
        );
    }
}
