//! How RDMA ports name themselves, and which of their names can reach each other.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::fmt;

/// InfiniBand's speeds from the oldest on, with one lane's data rate in Mbit/s.
pub const LANE_SPEEDS: [(&str, u32); 9] = [
    ("SDR", 2_000),
    ("DDR", 4_000),
    ("QDR", 8_000),
    ("FDR10", 10_000),
    ("FDR", 13_636),
    ("EDR", 25_000),
    ("HDR", 50_000),
    ("NDR", 100_000),
    ("XDR", 200_000),
];

/// What an address is for. Between equals, the later is preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Protocol {
    Iwarp,
    RoceV1,
    RoceV2,
    InfiniBand,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["iWARP", "RoCE v1", "RoCE v2", "InfiniBand"][*self as usize])
    }
}

/// One address of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gid {
    /// Its place in the port's table.
    pub index: u8,
    /// What it is for.
    pub protocol: Protocol,
    /// The address with its subnet. One that stands for an IPv4 address is given as that.
    pub address: IpNet,
}

impl Gid {
    /// Whether it means nothing beyond its own Ethernet segment.
    pub fn is_link_local(&self) -> bool {
        self.protocol != Protocol::InfiniBand
            && matches!(self.address, IpNet::V6(net) if net.addr().is_unicast_link_local())
    }

    /// Whether no router lies between the two.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.address.contains(&other.address.addr()) && other.address.contains(&self.address.addr())
    }

    /// Its 16 bytes.
    pub fn octets(&self) -> [u8; 16] {
        match self.address {
            IpNet::V4(net) => net.addr().to_ipv6_mapped().octets(),
            IpNet::V6(net) => net.addr().octets(),
        }
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, GID {} ({})", self.protocol, self.index, self.address.addr())
    }
}

/// The best pair of addresses, ours first. Both ends get the same pair.
pub fn best_pair(ours: &[Gid], theirs: &[Gid]) -> Option<(Gid, Gid)> {
    let can_meet = |(a, b): &(Gid, Gid)| {
        let routable = matches!(a.protocol, Protocol::RoceV2 | Protocol::Iwarp)
            && !a.is_link_local()
            && !b.is_link_local();
        a.protocol == b.protocol
            && a.address.addr().is_ipv4() == b.address.addr().is_ipv4()
            && (routable || a.is_beside(b))
    };
    ours.iter().flat_map(|&a| theirs.iter().map(move |&b| (a, b))).filter(can_meet).max_by_key(|(a, b)| {
        let tie = (a.address.min(b.address), a.address.max(b.address));
        (!a.is_link_local(), a.is_beside(b), a.protocol, a.address.addr().is_ipv4(), tie)
    })
}
