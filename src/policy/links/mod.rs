//! Published ports, forwarded services and allowed hosts.

mod allowed;
mod presets;
mod under_net;

pub use allowed::keep_proxy;
pub use under_net::narrow_net;

use super::Draft;
use crate::error::{Error, Result};
use crate::grants::Forward;
use crate::origin::{Origin, Sourced};
use crate::plan::{Destination, Host, Links, Network, Outlet, Routing, Service};

pub fn grant(draft: &mut Draft) -> Result<()> {
    let grants = draft.inputs.grants;
    let mut ports = standing(draft, &grants.ports);
    // A label must not loosen the filter that the user asked for.
    ports.retain(|port| !(grants.confined && port.origin == Origin::Image));
    let published = strongest(&ports, |one, other| {
        one.inner == other.inner || (one.host.is_some() && one.host == other.host)
    });
    let forwards = standing(draft, &grants.forwards);
    let forwards = strongest(&forwards, |one, other| one.inner == other.inner);
    let hosts = standing(draft, &grants.allow_hosts);
    let allowed = presets::expand(draft, &hosts)?;

    if draft.plan.network == Network::Host {
        let routing = draft.inputs.guards.routing;
        if routing == Routing::Always || (routing == Routing::ForPorts && !published.is_empty()) {
            // The host's resolver may be on its loopback, so the engine names one.
            draft.plan.mounts.remove("/etc/resolv.conf".as_ref());
            draft.plan.network = Network::Routed(published);
            return Ok(());
        }
        return under_net::adapt(draft, &published, &forwards, &hosts);
    }
    let mut links = Links {
        published,
        allowed,
        outlets: Vec::new(),
    };
    for forward in &forwards {
        add_forward(&mut links, forward)?;
    }
    allowed::open(draft, &mut links);
    draft.plan.filter.sockets |= !links.is_empty();
    draft.plan.network = Network::Private(links);
    Ok(())
}

fn standing<T: Clone>(draft: &Draft, all: &[Sourced<T>]) -> Vec<Sourced<T>> {
    let standing = all
        .iter()
        .filter(|one| draft.powers.survives_no_net(one.origin));
    standing.cloned().collect()
}

/// Drops repeats, and whatever a stronger source contradicts, so that `-p` moves a declared port.
fn strongest<T: Clone + PartialEq>(
    all: &[Sourced<T>],
    clash: fn(&T, &T) -> bool,
) -> Vec<Sourced<T>> {
    let mut kept = Vec::new();
    for one in all {
        let beats =
            |other: &Sourced<T>| other.origin > one.origin && clash(&one.value, &other.value);
        if !all.iter().any(beats) && !kept.contains(one) {
            kept.push(one.clone());
        }
    }
    kept
}

fn destination(forward: &Forward) -> Result<Destination> {
    let Forward { inner, host, port } = forward;
    let host = Host::parse(host).ok_or_else(|| {
        Error::new(format!(
            "cannot forward port {inner}: `{host}` is no host name or address"
        ))
    })?;
    Ok(Destination { host, port: *port })
}

fn add_forward(links: &mut Links, forward: &Sourced<Forward>) -> Result<()> {
    let (port, to) = (forward.value.inner, destination(&forward.value)?);
    if is_published(links, port) || has_outlet_on(links, port) {
        return Err(Error::new(format!(
            "cannot forward port {port}: in the sandbox it is already published or forwarded"
        ))
        .hint(format!(
            "--forward PORT:{to} puts the service on another port"
        )));
    }
    links.outlets.extend(Host::LOCALHOST.map(|address| {
        forward.origin.with(Outlet {
            address: (address, port).into(),
            service: Service::Forward(to.clone()),
        })
    }));
    Ok(())
}

fn is_published(links: &Links, inner: u16) -> bool {
    links.published.iter().any(|port| port.value.inner == inner)
}

fn has_outlet_on(links: &Links, port: u16) -> bool {
    links
        .outlets
        .iter()
        .any(|outlet| outlet.value.address.port() == port)
}
