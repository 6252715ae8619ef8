//! The sockets that the relay uses on loopback, inside the sandbox and outside.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType};

/// A socket for use on loopback. It does not allocate, and neither does [`listen`].
pub fn socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    // Where BBR is the default, it would pace each packet with a timer. A refusal only costs speed.
    let _ = rustix::net::sockopt::set_tcp_congestion(&socket, "reno");
    Ok(socket)
}

pub fn listen(address: SocketAddr) -> rustix::io::Result<OwnedFd> {
    let listener = socket(family_of(address))?;
    // Otherwise the last run's closed connections would hold the port for a minute.
    rustix::net::sockopt::set_socket_reuseaddr(&listener, true)?;
    rustix::net::bind(&listener, &address)?;
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

pub fn family_of(address: SocketAddr) -> AddressFamily {
    match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    }
}
