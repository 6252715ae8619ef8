//! Hosts in their one spelling, and the rules that allow them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    /// Lower-case letters, digits, `-` and `_`, in labels with no dot at the end.
    Name(String),
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    pub pattern: Pattern,
    /// `None` for all.
    pub port: Option<u16>,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    Exact(Host),
    /// The names that have one or more labels in front of this one.
    Below(String),
    Any,
}

/// The addresses that a host may turn out to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Public,
    /// Also this machine and its local networks. For hosts that the user named one by one.
    Private,
}

impl Host {
    /// The addresses of `localhost`. Programs differ in which of them they use.
    pub const LOCALHOST: [IpAddr; 2] = [
        IpAddr::V4(Ipv4Addr::LOCALHOST),
        IpAddr::V6(Ipv6Addr::LOCALHOST),
    ];

    /// Reads it as a URL's host, so `0x7f.1` is an address. IPv6 needs no brackets.
    pub fn parse(text: &str) -> Option<Self> {
        // Far more than any name needs, in any script.
        if text.len() > 1024 {
            return None;
        }
        if let Ok(address) = IpAddr::from_str(text) {
            return Some(address.into());
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(IpAddr::from(address).into()),
            url::Host::Ipv6(address) => Some(IpAddr::from(address).into()),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
                let is_label = |l: &str| (1..64).contains(&l.len()) && l.bytes().all(is_plain);
                (name.len() < 254 && name.split('.').all(is_label)).then(|| Self::Name(name.into()))
            }
        }
    }

    /// Whether it means "this machine" by its spelling alone.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback(),
        }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl Destination {
    /// `HOST:PORT`, or `HOST` where there is a default.
    pub fn parse(text: &str, default_port: Option<u16>) -> Option<Self> {
        let (host, port) = split_port(text)?;
        Some(Self {
            host: Host::parse(host)?,
            port: port.or(default_port)?,
        })
    }
}

fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let port = port
                .parse()
                .ok()
                .filter(|&n| n != 0 && !port.starts_with('+'))?;
            Some((host, Some(port)))
        }
        _ => Some((text, None)),
    }
}

impl HostRule {
    pub fn allows(&self, to: &Destination) -> bool {
        self.port.is_none_or(|port| port == to.port)
            && match (&self.pattern, &to.host) {
                (Pattern::Any, _) => true,
                (Pattern::Exact(host), other) => host == other,
                (Pattern::Below(parent), Host::Name(name)) => name
                    .strip_suffix(parent)
                    .is_some_and(|labels| labels.ends_with('.')),
                (Pattern::Below(_), Host::Address(_)) => false,
            }
    }
}

impl FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parsed = || {
            let (host, port) = split_port(text)?;
            let (pattern, reach) = match (host, host.strip_prefix("*.").map(Host::parse)) {
                ("*", _) => (Pattern::Any, Reach::Public),
                (_, Some(Some(Host::Name(parent)))) => (Pattern::Below(parent), Reach::Public),
                _ => (Pattern::Exact(Host::parse(host)?), Reach::Private),
            };
            Some(Self {
                pattern,
                port,
                reach,
            })
        };
        parsed().ok_or_else(|| {
            let error = Error::new("it is not NAME[:PORT], *.NAME[:PORT], * or @PRESET");
            match text.contains('/') {
                true => error.hint("give the host alone, with no scheme or path"),
                false => error,
            }
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Pattern::Exact(host) => write!(f, "{host}"),
            Pattern::Below(parent) => write!(f, "*.{parent}"),
            Pattern::Any => f.write_str("*"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn allows(rule: &str, to: &str) -> bool {
        let rule: HostRule = rule.parse().unwrap();
        Destination::parse(to, Some(443)).is_some_and(|to| rule.allows(&to))
    }

    #[test]
    fn rules_compare_whole_labels_in_one_spelling() {
        for (rule, yes, no) in [
            (
                "a.test",
                "a.test A.Test. a.test:22",
                "b.a.test aa.test a.test.b a.test.. a.test@b",
            ),
            (
                "A.TEST.:443",
                "a.test",
                "a.test:80 a.test:+443 a.test:65979",
            ),
            (
                "*.a.test",
                "b.a.test c.b.a.test.",
                "a.test ba.test .a.test b\0.a.test b/.a.test",
            ),
            (
                "bücher.test",
                "xn--bcher-kva.test BÜCHER.test",
                "bucher.test",
            ),
            (
                "127.0.0.1",
                "0x7f.1 2130706433 [::ffff:127.0.0.1]:80",
                "127.0.0.2 localhost",
            ),
            ("[::1]:80", "[0::1]:80", "[::1] ::1:80"),
            ("*:443", "a.test 192.0.2.1", "a.test:80"),
        ] {
            yes.split(' ')
                .for_each(|to| assert!(allows(rule, to), "{rule} {to}"));
            no.split(' ')
                .for_each(|to| assert!(!allows(rule, to), "{rule} {to}"));
        }
    }

    #[test]
    fn what_is_no_rule_is_refused() {
        for text in [
            "", ".", "*.", "*a.test", "a.*", "*.*", "*.1", "a:0", "a:", "a,b", "http://a",
        ] {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_wildcard_is_a_comparison_of_labels(
            parent in "[ab]{1,2}(\\.[ab]{1,2})?",
            name in "[abAB]{1,2}(\\.[abAB]{1,2}){0,3}\\.?",
        ) {
            let lower = name.to_lowercase();
            let labels: Vec<_> = lower.split_terminator('.').collect();
            let parents: Vec<_> = parent.split('.').collect();
            let is_below = labels.len() > parents.len() && labels.ends_with(&parents);
            prop_assert_eq!(allows(&format!("*.{parent}"), &name), is_below);
        }
    }
}
