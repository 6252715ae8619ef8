//! Verbs for sockets. An address that starts with `@` is an abstract one.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use super::{number, text};

pub fn act(verb: &str, args: &[OsString]) -> Option<io::Result<()>> {
    let address = || text(&args[0]);
    let message = || args.get(1).map_or("", text).as_bytes();
    Some(match verb {
        "resolve" => address()
            .to_socket_addrs()
            .map(|found| found.for_each(|found| println!("{found}"))),
        "connect" => {
            TcpStream::connect(address()).and_then(|mut stream| stream.write_all(message()))
        }
        "ask" => ask(address(), message(), true),
        "ask-and-wait" => ask(address(), message(), false),
        "echo-server" => echo_server(address()),
        "talk" => talk(address()),
        // ADDRESS ANSWER-FILE RECORD-FILE
        "record-server" => record_server(address(), args[1].clone(), args[2].clone()),
        "bulk-server" => bulk_server(address()),
        // ADDRESS up|down MEBIBYTES [PROXY]
        "bulk" => bulk(
            address(),
            text(&args[1]),
            number(&args[2]) as usize,
            args.get(3),
        ),
        // ADDRESS COUNT [PROXY]
        "hold" => hold(address(), number(&args[1]) as usize, args.get(2)),
        "dns-server" => dns_server(address()),
        "udp" => UdpSocket::bind("0.0.0.0:0")
            .and_then(|socket| socket.send_to(message(), address()).map(drop)),
        "unix" => unix_address(address())
            .and_then(|address| UnixStream::connect_addr(&address)?.write_all(message())),
        "unix-datagram" => unix_address(address()).and_then(|address| {
            UnixDatagram::unbound()?
                .send_to_addr(message(), &address)
                .map(drop)
        }),
        "unix-server" => unix_address(address())
            .and_then(|address| UnixListener::bind_addr(&address))
            .map(std::mem::forget),
        _ => return None,
    })
}

fn unix_address(address: &str) -> io::Result<SocketAddr> {
    match address.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(address),
    }
}

/// Sends `message` and prints all that comes back.
fn ask(address: &str, message: &[u8], closes_its_half: bool) -> io::Result<()> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(message)?;
    if closes_its_half {
        stream.shutdown(Shutdown::Write)?;
    }
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}

/// Serves in the background for as long as the probe's later steps take.
fn echo_server(address: &str) -> io::Result<()> {
    serve(address, |stream| {
        io::copy(&mut &stream, &mut &stream).map(drop)
    })
}

/// Sends one file at once, and writes what the client sends to another.
fn record_server(address: &str, answer: OsString, record: OsString) -> io::Result<()> {
    serve(address, move |mut stream| {
        stream.write_all(&std::fs::read(&answer)?)?;
        io::copy(&mut stream, &mut std::fs::File::create(&record)?).map(drop)
    })
}

fn serve(
    address: &str,
    attend: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static,
) -> io::Result<()> {
    unsafe extern "C" {
        safe fn listen(socket: i32, backlog: i32) -> i32;
    }
    let listener = TcpListener::bind(address)?;
    // With the standard backlog, a burst of clients has to wait for retransmissions.
    super::kernel::checked(listen(std::os::fd::AsRawFd::as_raw_fd(&listener), 4096))?;
    println!("listening on {}", listener.local_addr()?);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let attend = attend.clone();
            std::thread::spawn(move || attend(stream));
        }
    });
    Ok(())
}

/// Sends stdin, then closes its half, while it prints what comes back.
fn talk(address: &str) -> io::Result<()> {
    let mut stream = TcpStream::connect(address)?;
    let mut input = stream.try_clone()?;
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut input)?;
        input.shutdown(Shutdown::Write)
    });
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}

fn connect(address: &str, proxy: Option<&OsString>) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(proxy.map_or(address, text))?;
    if proxy.is_some() {
        stream.write_all(format!("CONNECT {address} HTTP/1.1\r\n\r\n").as_bytes())?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read_byte(&stream)?);
        }
        assert!(head.starts_with(b"HTTP/1.1 200"));
    }
    Ok(stream)
}

fn read_byte(mut stream: &TcpStream) -> io::Result<[u8; 1]> {
    let mut byte = [0];
    stream.read_exact(&mut byte).map(|()| byte)
}

/// Opens all the connections to an echo server, and uses each again once the last is open.
fn hold(address: &str, count: usize, proxy: Option<&OsString>) -> io::Result<()> {
    let streams = (0..count).map(|_| connect(address, proxy));
    let streams = streams.collect::<io::Result<Vec<_>>>()?;
    for round in 0..2 {
        for (index, mut stream) in streams.iter().enumerate() {
            stream.write_all(&[(index + round) as u8])?;
        }
        for (index, stream) in streams.iter().enumerate() {
            assert_eq!(read_byte(stream)?, [(index + round) as u8]);
        }
    }
    println!("held {count}");
    Ok(())
}

const BLOCK: usize = 128 << 10;

/// Takes what a client sends, or, after a `d`, sends for as long as the client takes.
fn bulk_server(address: &str) -> io::Result<()> {
    serve(address, |mut stream| {
        let mut block = vec![1; BLOCK];
        if read_byte(&stream)? == *b"d" {
            loop {
                stream.write_all(&block)?;
            }
        }
        while stream.read(&mut block)? > 0 {}
        Ok(())
    })
}

/// Prints the rate in MiB/s.
fn bulk(address: &str, way: &str, mebibytes: usize, proxy: Option<&OsString>) -> io::Result<()> {
    let (mut stream, mut block) = (connect(address, proxy)?, vec![1; BLOCK]);
    let start = std::time::Instant::now();
    stream.write_all(&way.as_bytes()[..1])?;
    for _ in 0..(mebibytes << 20) / BLOCK {
        match way {
            "down" => stream.read_exact(&mut block)?,
            _ => stream.write_all(&block)?,
        }
    }
    if way == "up" {
        stream.shutdown(Shutdown::Write)?;
        assert_eq!(stream.read(&mut block)?, 0);
    }
    println!("{}", mebibytes as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

/// Says that every name has the address 127.0.0.42, and no other.
fn dns_server(address: &str) -> io::Result<()> {
    let socket = UdpSocket::bind(address)?;
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, asker)) = socket.recv_from(&mut query) {
            let name_end = 12 + query[12..].iter().position(|&byte| byte == 0).unwrap();
            let is_ipv4 = query[name_end + 2] == 1;
            let header = [0x81, 0x80, 0, 1, 0, is_ipv4.into(), 0, 0, 0, 0];
            let record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 42];
            let record = if is_ipv4 { &record[..] } else { &[] };
            let answer = [&query[..2], &header, &query[12..name_end + 5], record].concat();
            socket.send_to(&answer, asker).unwrap();
        }
    });
    Ok(())
}
