//! Verbs for sockets. An address that starts with `@` is an abstract one.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use super::text;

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
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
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
