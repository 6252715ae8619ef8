//! The ways into and out of a private network.

mod hosts;

use std::net::SocketAddr;

pub use hosts::{Destination, Host, HostRule, Pattern, Reach};

use crate::grants::Publish;
use crate::origin::Sourced;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Links {
    pub published: Vec<Sourced<Publish>>,
    pub allowed: Vec<Sourced<HostRule>>,
    pub outlets: Vec<Sourced<Outlet>>,
}

/// An address on the sandbox's loopback at which the relay listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlet {
    pub address: SocketAddr,
    pub service: Service,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    /// HTTP and SOCKS5, to the allowed hosts.
    Proxy,
    /// One allowed host, for programs that know of no proxy.
    Allowed(Destination),
    Forward(Destination),
}

impl Links {
    pub fn is_empty(&self) -> bool {
        self.published.is_empty() && self.outlets.is_empty()
    }

    /// For `--explain`, a line each.
    pub fn describe(&self) -> Vec<Sourced<String>> {
        let published = self.published.iter().map(|Sourced { value, origin }| {
            let host = value.host.map_or("auto".into(), |port| port.to_string());
            origin.with(format!("publish port {} at 127.0.0.1:{host}", value.inner))
        });
        let outlets = self
            .outlets
            .iter()
            .filter(|outlet| outlet.value.address.is_ipv4());
        let forwards = outlets.filter_map(|Sourced { value, origin }| match &value.service {
            Service::Forward(to) => {
                Some(origin.with(format!("forward port {} to {to}", value.address.port())))
            }
            _ => None,
        });
        let allowed = self.allowed.iter().map(|Sourced { value, origin }| {
            origin.with(match value.reach {
                Reach::Public => format!("allow {value}, at public addresses"),
                Reach::Private => format!("allow {value}"),
            })
        });
        published.chain(forwards).chain(allowed).collect()
    }
}
