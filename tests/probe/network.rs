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
