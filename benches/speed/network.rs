//! The relay beside direct loopback.

use std::process::Command;
use std::time::Instant;

use crate::start::{ROUNDS, account};
use crate::support::{Fixture, Run, Session};
use crate::timing::{median, medians};

const PROXY: &str = "127.0.0.1:61080";
const MEBIBYTES: usize = 1024;
const TRANSFERS: usize = 7;

pub fn report() {
    let fixture = account();
    throughput(&fixture);
    connections(&fixture);
    start(&fixture);
}

/// The same server and client on each path.
struct Paths<'a> {
    fixture: &'a Fixture,
    _servers: [Session; 2],
    on_host: String,
    published: String,
}

impl<'a> Paths<'a> {
    const NAMES: [&'static str; 4] = ["direct", "published port", "forward", "proxy"];

    fn to(server: &str, fixture: &'a Fixture) -> Self {
        let steps = |port| format!("{server} 127.0.0.1:{port} then read-line");
        let mut outside = Session::piped(fixture.sh(&format!("exec probe {}", steps(0))));
        let mut inside = Session::piped(fixture.probe("-p auto:3000", &steps(3000)));
        outside.expect("listening on ");
        inside.expect("published at ");
        let (on_host, published) = (outside.expect("\n"), inside.expect("\n"));
        inside.expect("listening on ");
        Self {
            fixture,
            _servers: [outside, inside],
            on_host,
            published,
        }
    }

    fn clients(&self, verb: &str, args: &str) -> [Command; 4] {
        let Self {
            fixture,
            on_host,
            published,
            ..
        } = self;
        [
            fixture.sh(&format!("exec probe {verb} {on_host} {args}")),
            fixture.sh(&format!("exec probe {verb} {published} {args}")),
            fixture.probe(
                &format!("--forward 7000:{on_host}"),
                &format!("{verb} 127.0.0.1:7000 {args}"),
            ),
            fixture.probe(
                &format!("--allow-host {on_host}"),
                &format!("{verb} {on_host} {args} {PROXY}"),
            ),
        ]
    }
}

fn throughput(fixture: &Fixture) {
    let paths = Paths::to("bulk-server", fixture);
    println!("Throughput of one connection: medians of {TRANSFERS} times {MEBIBYTES} MiB, in turn");
    for (way, words) in [("up", "to the server"), ("down", "from the server")] {
        let mut rates = Paths::NAMES.map(|_| Vec::new());
        for _ in 0..TRANSFERS {
            let clients = paths.clients("bulk", &format!("{way} {MEBIBYTES}"));
            for (mut client, rates) in clients.into_iter().zip(&mut rates) {
                rates.push(client.run().ok().trim().parse().unwrap());
            }
        }
        let rates = rates.map(median);
        for (name, rate) in Paths::NAMES.into_iter().zip(rates) {
            let name = format!("{name}, {words}");
            println!(
                "  {name:32}{rate:7.0} MiB/s, {:.2} of direct",
                rate / rates[0]
            );
        }
    }
}

fn connections(fixture: &Fixture) {
    // Each probe holds one descriptor for each connection.
    let files = rustix::process::Resource::Nofile;
    let mut limit = rustix::process::getrlimit(files);
    limit.current = limit.maximum;
    rustix::process::setrlimit(files, limit).unwrap();

    let paths = Paths::to("echo-server", fixture);
    for count in [1000, 5000] {
        println!("{count} connections, all open at once, with two echoes on each");
        let clients = paths.clients("hold", &count.to_string());
        for (name, mut client) in Paths::NAMES.into_iter().zip(clients) {
            let start = Instant::now();
            let said = client.run().ok();
            println!(
                "  {name:32}{:7} ms, {}",
                start.elapsed().as_millis(),
                said.trim()
            );
        }
    }
}

fn start(fixture: &Fixture) {
    let free = std::net::TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr());
    let publish = format!("-p {}:3000", free.unwrap().port());
    let all = format!("{publish} --forward 5432 --allow-host a.test");
    let options = [
        "",
        &publish,
        "--forward 5432",
        "--allow-host a.test",
        &all,
        "--allow-host @github",
        "--allow-host @pypi",
        "--allow-host @debian",
    ];
    let commands = options.map(|line| move || fixture.boks(line.split_whitespace().chain(["t"])));
    let times = medians(ROUNDS, commands.each_ref().map(|command| command as _));
    println!("Warm start: medians of {ROUNDS}, in turn");
    for (line, time) in options.into_iter().zip(times) {
        let name = if line.is_empty() { "plain" } else { line };
        println!("  {name:52}{time:5.2} ms, adds {:.2} ms", time - times[0]);
    }
}
