//! How a tool finds its way to the allowed hosts.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::{Draft, has_outlet_on, is_published};
use crate::origin::Sourced;
use crate::plan::{Destination, Host, Links, Network, Outlet, Pattern, Reach, Service};
use crate::policy::host_network::PROXY_VARIABLES;

/// Above the ports that the kernel hands out, and unlike any that a server picks.
const PROXY_PORT: u16 = 61080;
/// Each name gets one of the addresses that follow.
const STAND_INS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 0);
/// Those that work without the proxy when a rule names no port.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];

pub fn open(draft: &mut Draft, links: &mut Links) {
    let Some(origin) = links.allowed.iter().map(|rule| rule.origin).max() else {
        return;
    };
    open_exact_hosts(draft, links);
    let is_free = |&port: &u16| !is_published(links, port) && !has_outlet_on(links, port);
    let port = (PROXY_PORT..u16::MAX).find(is_free).unwrap_or(u16::MAX);
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    links.outlets.push(origin.with(Outlet {
        address,
        service: Service::Proxy,
    }));
    for name in PROXY_VARIABLES {
        draft.set_env(name, proxy_value(name, address), origin);
    }
    draft.set_env("NODE_USE_ENV_PROXY", "1", origin);
}

/// The caller's proxy is out of reach inside, so a `pass_env` that hands it on is undone.
pub fn keep_proxy(draft: &mut Draft) {
    let Network::Private(links) = &draft.plan.network else {
        return;
    };
    let is_proxy = |outlet: &&Sourced<Outlet>| outlet.value.service == Service::Proxy;
    let Some(proxy) = links.outlets.iter().find(is_proxy).cloned() else {
        return;
    };
    for name in PROXY_VARIABLES {
        let told = draft.plan.env.get(OsStr::new(name)).map(|told| &told.value);
        if told == std::env::var_os(name).as_ref() {
            draft.set_env(name, proxy_value(name, proxy.value.address), proxy.origin);
        }
    }
}

fn proxy_value(variable: &str, proxy: SocketAddr) -> String {
    match variable.eq_ignore_ascii_case("no_proxy") {
        true => "localhost,127.0.0.1,::1,0.0.0.0".into(),
        false => format!("http://{proxy}"),
    }
}

/// ssh, database clients and others know of no proxy. For them a name leads, by `/etc/hosts`, to a
/// loopback address at which the relay stands in for that host.
fn open_exact_hosts(draft: &mut Draft, links: &mut Links) {
    let mut names = Vec::new();
    for Sourced {
        value: rule,
        origin,
    } in links.allowed.clone()
    {
        let Pattern::Exact(host) = &rule.pattern else {
            continue;
        };
        let addresses = match host {
            _ if host.is_loopback() && rule.reach == Reach::Public => continue,
            Host::Name(_) if host.is_loopback() => Host::LOCALHOST.to_vec(),
            Host::Address(address) if host.is_loopback() => vec![*address],
            Host::Address(_) => continue,
            Host::Name(name) => vec![stand_in(draft, &mut names, name)],
        };
        for &port in rule
            .port
            .as_ref()
            .map_or(&USUAL_PORTS[..], std::slice::from_ref)
        {
            for &address in &addresses {
                let address = SocketAddr::new(address, port);
                let is_taken = links
                    .outlets
                    .iter()
                    .any(|other| other.value.address == address);
                // The tool's own server, on every address, could not share the port.
                if !is_taken && !is_published(links, port) {
                    let service = Service::Allowed(Destination {
                        host: host.clone(),
                        port,
                    });
                    links.outlets.push(origin.with(Outlet { address, service }));
                }
            }
        }
    }
}

fn stand_in(draft: &mut Draft, names: &mut Vec<String>, name: &str) -> IpAddr {
    let known = names.iter().position(|other| other == name);
    let index = known.unwrap_or(names.len()) as u32;
    let address = Ipv4Addr::from_bits(STAND_INS.to_bits() + 1 + index);
    if known.is_none() {
        names.push(name.into());
        draft.hosts.extend(format!("{address} {name}\n").bytes());
    }
    address.into()
}
