//! How far a rule has to reach to cover an address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::plan::Reach;

/// `None` for what no host rule covers: link-local addresses, where clouds hand out credentials,
/// and those that are no single machine's.
pub fn reach_needed(address: IpAddr) -> Option<Reach> {
    match address.to_canonical() {
        IpAddr::V4(address) => for_ipv4(address),
        IpAddr::V6(address) => for_ipv6(address),
    }
}

/// After IANA's registry of special-purpose addresses.
fn for_ipv4(address: Ipv4Addr) -> Option<Reach> {
    match address.octets() {
        [0 | 224..=239, ..] | [169, 254, ..] | [255, 255, 255, 255] => None,
        [10 | 127 | 240.., ..]
        | [100, 64..=127, ..]
        | [172, 16..=31, ..]
        | [192, 168, ..]
        | [192, 0, 0 | 2, _]
        | [198, 18 | 19, ..]
        | [198, 51, 100, _]
        | [203, 0, 113, _]
        // Azure's platform services, which only look public.
        | [168, 63, 129, 16] => Some(Reach::Private),
        _ => Some(Reach::Public),
    }
}

fn for_ipv6(address: Ipv6Addr) -> Option<Reach> {
    let embedded = |high: u16, low: u16| for_ipv4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        _ if address.is_loopback() => Some(Reach::Private),
        [0 | 0xfe80..=0xfebf | 0xff00.., ..] => None,
        // NAT64 and 6to4 lead to an IPv4 address.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => Some(Reach::Private),
        [0x2000..0x4000, ..] => Some(Reach::Public),
        _ => Some(Reach::Private),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_sorted_whatever_their_disguise() {
        let public = "9.255.255.255 11.0.0.0 100.63.0.1 100.128.0.0 172.15.0.1 172.32.0.0 \
                      169.253.0.1 223.0.0.1 2001:200::1 2a00::1 64:ff9b::b00:1 ::ffff:11.0.0.1";
        let private = "127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 \
                       198.19.0.1 240.0.0.1 ::1 fc00::1 fdff::1 fec0::1 2001::1 64:ff9b:1::1 \
                       ::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:101::1";
        let never = "169.254.0.1 169.254.255.255 fe80::1 febf::1 ::ffff:169.254.0.1 64:ff9b::a9fe:1 \
                     2002:a9fe:1:: 0.0.0.0 0.1.2.3 :: ::127.0.0.1 224.0.0.1 ff02::1 255.255.255.255";
        let classes = [
            (public, Some(Reach::Public)),
            (private, Some(Reach::Private)),
            (never, None),
        ];
        for (addresses, expected) in classes {
            for text in addresses.split_whitespace() {
                assert_eq!(reach_needed(text.parse().unwrap()), expected, "{text}");
            }
        }
    }
}
