//! The places that an image may be fetched from, and where they may send boks next.

use std::net::IpAddr;

use reqwest::Url;

use crate::config::images::Settings;
use crate::error::{Error, Result};
use crate::image::Remote;
use crate::image::reference::{
    DOCKER_HUB, canonical_registry, is_host_and_port, is_path_component,
};

/// One repository on one registry or mirror.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// With the port, as logins and settings name it.
    pub host: String,
    pub repository: String,
    /// Plain HTTP or an unverified certificate is acceptable.
    pub insecure: bool,
}

impl Endpoint {
    pub fn upstream(remote: &Remote, settings: &Settings) -> Self {
        Self::new(&remote.registry, remote.repository.clone(), settings)
    }

    pub fn mirrors(remote: &Remote, settings: &Settings) -> Result<Vec<Self>> {
        let mirror = |written: &String| {
            // Docker's own settings have mirrors as URLs.
            let place = written.trim_start_matches("https://").trim_end_matches('/');
            let mut parts = place.split('/');
            let host = parts.next().filter(|host| is_host_and_port(host));
            let Some(host) = host.filter(|_| parts.clone().all(is_path_component)) else {
                return Err(Error::new(format!(
                    "the mirror {written:?} is not HOST[:PORT][/PATH]"
                ))
                .hint("correct it in boks.toml; for plain HTTP, give its host `insecure = true`"));
            };
            let path: Vec<_> = parts.chain([&*remote.repository]).collect();
            Ok(Self::new(host, path.join("/"), settings))
        };
        let registries = settings.registries.iter();
        registries
            .filter(|(name, _)| canonical_registry(name) == remote.registry)
            .flat_map(|(_, registry)| registry.mirrors.iter().map(mirror))
            .collect()
    }

    fn new(host: &str, repository: String, settings: &Settings) -> Self {
        let host = canonical_registry(host);
        let mut registries = settings.registries.iter();
        Self {
            insecure: registries.any(|(name, it)| it.insecure && canonical_registry(name) == host),
            host,
            repository,
        }
    }

    pub fn may_be_plain(&self) -> bool {
        let url = self.url("https", "");
        self.insecure || url.is_ok_and(|url| Reach::of(&url) == Reach::Loopback)
    }

    /// `path` is below the repository.
    pub fn url(&self, scheme: &str, path: &str) -> Result<Url> {
        let host = match &*self.host {
            DOCKER_HUB => "registry-1.docker.io",
            host => host,
        };
        Ok(format!("{scheme}://{host}/v2/{}/{path}", self.repository).parse()?)
    }
}

/// How close to this machine an address is, as far as its spelling shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Loopback,
    /// Where clouds serve a machine's credentials.
    LinkLocal,
    Private,
    Public,
}

impl Reach {
    pub fn of(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        match address.map(|address| address.to_canonical()) {
            Ok(ip) if ip.is_loopback() || ip.is_unspecified() => Self::Loopback,
            Ok(IpAddr::V4(ip)) if ip.is_link_local() => Self::LinkLocal,
            Ok(IpAddr::V6(ip)) if ip.is_unicast_link_local() => Self::LinkLocal,
            Ok(IpAddr::V4(ip)) if ip.is_private() => Self::Private,
            Ok(IpAddr::V6(ip)) if ip.is_unique_local() => Self::Private,
            Err(_) if host.rsplit('.').next() == Some("localhost") => Self::Loopback,
            _ => Self::Public,
        }
    }
}

/// Why a registry names another address.
#[derive(Clone, Copy)]
pub enum Referral {
    /// Companies' registries do keep their blobs at private addresses.
    Redirect,
    /// It will be sent the login.
    TokenService,
}

impl Referral {
    /// Refuses a step down to plain HTTP, and a step towards this machine.
    pub fn check(self, from: &Url, to: &Url) -> Result<()> {
        let nearest = match self {
            Self::Redirect => Reach::Private,
            Self::TokenService => Reach::Public,
        };
        let problem = if to.scheme() != "https" && to.scheme() != from.scheme() {
            "is not HTTPS"
        } else if Reach::of(to) < nearest.min(Reach::of(from)) {
            "is a local address"
        } else {
            return Ok(());
        };
        let (from, to) = (origin(from), origin(to));
        Err(Error::new(format!(
            "{from} refers to {to}, which {problem}"
        )))
    }
}

/// All of a URL that is fit to show: the rest may hold a signature.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(referral: Referral, from: &str, to: &str) -> bool {
        let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
        referral.check(&from, &to).is_ok()
    }

    #[test]
    fn a_public_registry_cannot_name_plain_http_or_a_local_address() {
        let public = "https://registry.example";
        for referral in [Referral::Redirect, Referral::TokenService] {
            assert!(allows(referral, public, "https://auth.example.org/token"));
            assert!(allows(referral, "http://127.0.0.1:1", "http://localhost:2"));
            assert!(allows(referral, "http://10.0.0.1", "http://10.0.0.2"));
            assert!(!allows(referral, "http://10.0.0.1", "http://127.0.0.1"));
            for refused in [
                "http://auth.example.org",
                "file:///etc/passwd",
                "https://localhost.",
                "https://a.localhost",
                "https://127.1",
                "https://0.0.0.0",
                "https://[::1]",
                "https://[::ffff:127.0.0.1]",
                "https://169.254.0.1",
                "https://[fe80::1]",
            ] {
                assert!(!allows(referral, public, refused), "{refused}");
            }
        }
        assert!(allows(Referral::Redirect, public, "https://10.0.0.2"));
        assert!(!allows(Referral::TokenService, public, "https://10.0.0.2"));
    }
}
