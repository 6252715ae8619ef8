//! Published ports, forwards and allowed hosts.
//!
//! Every address here is a listener of the test's own on loopback, and every name is in a hosts
//! file or a network that the test made.

mod allowed;
mod chained;
mod forwards;
mod ports;
mod presets;
mod proxy;
mod streams;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::support::{Fixture, Run, Session};

const PROXY: &str = "127.0.0.1:61080";
const PATIENCE: Duration = Duration::from_secs(30);
const REFUSED: &str = "Connection refused";

/// A server on the host's loopback, which hands over what `attend` makes of each connection.
struct Server<T> {
    port: u16,
    results: Receiver<T>,
}

impl<T: Send + 'static> Server<T> {
    fn new(attend: impl Fn(TcpStream) -> T + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (sender, results) = channel();
        let serve = move || {
            listener
                .incoming()
                .try_for_each(|s| sender.send(attend(s.unwrap())).ok())
        };
        std::thread::spawn(serve);
        Self { port, results }
    }

    #[track_caller]
    fn next(&self) -> T {
        self.results.recv_timeout(PATIENCE).unwrap()
    }
}

/// Sends `answer` at once, and reports all that the client sent.
fn recorder(answer: &'static str) -> Server<String> {
    Server::new(move |mut stream| {
        stream.write_all(answer.as_bytes()).unwrap();
        let mut heard = Vec::new();
        // What came before a reset counts too.
        let _ = stream.read_to_end(&mut heard);
        String::from_utf8_lossy(&heard).into()
    })
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn ask(address: SocketAddr, message: &str) -> String {
    let mut stream = connect(address);
    stream.write_all(message.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    std::io::read_to_string(stream).unwrap()
}

/// Starts a command with an `auto:` port, and gives the address that it prints.
fn published(command: Command) -> (Session, SocketAddr) {
    let mut session = Session::piped(command);
    session.expect("is published at ");
    let address = session.expect("\n").parse().unwrap();
    (session, address)
}

/// Runs `command` where `a.test`, `b.test` and `sub.a.test` are the host's loopback.
fn with_names(fixture: &Fixture, command: &Command) -> Command {
    fixture.after(
        &format!("unshare then {} then exec", names(fixture)),
        command,
    )
}

fn names(fixture: &Fixture) -> String {
    let hosts = "127.0.0.1 localhost a.test b.test sub.a.test\n";
    let hosts = fixture.write(fixture.root().join("hosts"), hosts);
    format!("mount {} /etc/hosts none bind", hosts.display())
}

/// The same in a network that has only loopback, where the probe first takes `steps`.
fn in_own_network(fixture: &Fixture, steps: &str, command: &Command) -> Command {
    let steps = format!("unshare net then {} then {steps} then run", names(fixture));
    fixture.after(&steps, command)
}

/// `boks OPTIONS`, sending its stdin to the proxy and printing the answer.
fn to_proxy(fixture: &Fixture, options: &str) -> Command {
    with_names(fixture, &fixture.probe(options, &format!("talk {PROXY}")))
}

fn tunnel_to(destination: &str) -> String {
    format!("CONNECT {destination} HTTP/1.1\r\n\r\n")
}
