//! What a connection through the relay is like.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::support::session::eventually;

fn echoing(fixture: &Fixture) -> (Session, SocketAddr) {
    published(fixture.probe("-p auto:3000", "echo-server 0.0.0.0:3000 then read-line"))
}

fn forward<T>(server: &Server<T>) -> String {
    format!("--forward 7000:127.0.0.1:{}", server.port)
}

/// Text in which a lost or repeated part shows.
fn numbers(first: usize, count: usize) -> String {
    (first..first + count)
        .map(|number| format!("{number:01023}\n"))
        .collect()
}

#[test]
fn a_stalled_peer_loses_nothing_and_holds_up_nobody() {
    let fixture = Fixture::new();
    let (_tool, address) = echoing(&fixture);
    let (stalled, text, sent) = (connect(address), numbers(0, 48 << 10), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for part in text.as_bytes().chunks(100_000) {
                (&stalled).write_all(part).unwrap();
                sent.fetch_add(1, Relaxed);
            }
            stalled.shutdown(Shutdown::Write).unwrap();
        });
        eventually("every buffer is full", || {
            let before = sent.load(Relaxed);
            std::thread::sleep(Duration::from_millis(50));
            (before > 0 && before == sent.load(Relaxed)).then_some(())
        });
        for other in 1..5 {
            let text = numbers(other << 20, 50);
            scope
                .spawn(move || assert!(ask(address, &text) == text))
                .join()
                .unwrap();
        }
        assert!(std::io::read_to_string(&stalled).unwrap() == text);
    });
}

#[test]
fn a_thousand_connections_are_held_under_the_usual_limit_on_files() {
    let fixture = Fixture::new();
    let tool = fixture.probe_line(
        "-p auto:3000",
        "echo-server 0.0.0.0:3000 then cat /proc/self/limits then read-line",
    );
    let (mut tool, address) = published(fixture.sh(&format!("ulimit -Sn 1024; exec {tool}")));
    tool.expect("Max open files");
    assert!(tool.expect("\n").trim().starts_with("1024 "));
    assert_eq!(
        fixture.sh(&format!("probe hold {address} 1000")).run().ok(),
        "held 1000\n"
    );
}

#[test]
fn connections_past_a_hard_limit_wait_their_turn() {
    let fixture = Fixture::new();
    let tool = fixture.probe_line("-p auto:3000", "echo-server 0.0.0.0:3000 then read-line");
    let (_tool, address) = published(fixture.sh(&format!("ulimit -n 100; exec {tool}")));
    for mut client in (0..150).map(|_| connect(address)).collect::<Vec<_>>() {
        client.write_all(b"x").unwrap();
        client.read_exact(&mut [0]).unwrap();
    }
}

#[test]
fn either_side_may_close_its_half_first() {
    let fixture = Fixture::new();
    let late = Server::new(|mut stream| {
        let heard = std::io::read_to_string(&stream).unwrap();
        stream.write_all(heard.to_uppercase().as_bytes()).unwrap();
    });
    assert_eq!(
        fixture
            .probe(&forward(&late), "ask localhost:7000 late")
            .run()
            .ok(),
        "LATE"
    );

    let early = Server::new(|stream| {
        stream.shutdown(Shutdown::Write).unwrap();
        std::io::read_to_string(stream).unwrap()
    });
    let mut tool = Session::piped(fixture.probe(
        &forward(&early),
        "talk localhost:7000 then args closed then sleep 30000",
    ));
    tool.expect("closed");
    tool.send("still heard").close_input();
    assert_eq!(early.next(), "still heard");
}

#[test]
fn what_a_tool_sends_just_before_it_exits_arrives() {
    let fixture = Fixture::new();
    let server = Server::new(|stream| {
        std::thread::sleep(Duration::from_millis(10));
        std::io::read_to_string(stream).unwrap()
    });
    let text = numbers(0, 100).replace('\n', "-");
    for _ in 0..10 {
        let sent = fixture
            .probe(&forward(&server), &format!("connect 127.0.0.1:7000 {text}"))
            .run();
        assert!(
            sent.stderr.is_empty() && server.next() == text,
            "{}",
            sent.stderr
        );
    }
}

#[test]
fn a_reset_is_passed_on_as_one() {
    let fixture = Fixture::new();
    let server = Server::new(|mut stream| {
        stream.read_exact(&mut [0]).unwrap();
        rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
    });
    fixture
        .probe(&forward(&server), "ask-and-wait localhost:7000 x")
        .run()
        .fails(1, &["reset"]);
}

#[test]
fn a_client_that_leaves_mid_stream_harms_nothing() {
    let fixture = Fixture::new();
    let steps = "bulk-server 0.0.0.0:3000 then read-line";
    let (mut tool, address) = published(fixture.probe("-p auto:3000", steps));
    for _ in 0..5 {
        let mut client = connect(address);
        client.write_all(b"d").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        client.read_exact(&mut [0; 100_000]).unwrap();
    }
    tool.send("\n");
    let (status, said) = tool.finish();
    assert!(
        status.success() && !said.contains("boks:"),
        "{status} {said}"
    );
}

#[test]
fn urgent_data_does_not_stop_a_stream() {
    let fixture = Fixture::new();
    let (_tool, address) = echoing(&fixture);
    let mut client = connect(address);
    client.write_all(b"before ").unwrap();
    rustix::net::send(&client, b"!", rustix::net::SendFlags::OOB).unwrap();
    client.write_all(b"after").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(client).unwrap(), "before after");
}
