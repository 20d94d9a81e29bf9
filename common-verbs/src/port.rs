//! What is known of a port.

use serde::Serialize;
use weftline_opal::rdma::{Gid, Protocol};

/// The bit of a partition key without which two ports cannot reach each other.
pub(crate) const FULL_MEMBER: u16 = 0x8000;

/// The protocol of a device. RoCE is InfiniBand's transport on an Ethernet link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub enum Transport {
    #[default]
    InfiniBand,
    #[serde(rename = "iWARP")]
    Iwarp,
    Other,
}

/// The link layer of a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub enum LinkLayer {
    #[default]
    InfiniBand,
    Ethernet,
}

/// A port's attributes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Port {
    /// Counted from 1.
    pub number: u8,
    pub transport: Transport,
    pub link: LinkLayer,
    /// `ACTIVE`, `DOWN`, and so on.
    pub state: &'static str,
    pub lid: u16,
    /// The index of the first partition of which it is a full member. Limited members cannot reach each other.
    pub partition: u16,
    /// Its table of partition keys, as far as that is filled.
    pub partition_keys: Vec<u16>,
    pub speed_mbps: u32,
    pub mtu: u32,
    /// The MTU that the adapter could have.
    pub largest_mtu: u32,
    pub numa_node: Option<u32>,
    pub interface: Option<String>,
    pub gids: Vec<Gid>,
}

impl Port {
    /// `InfiniBand`, `RoCE` or `iWARP`.
    pub fn kind(&self) -> &'static str {
        match (self.transport, self.link) {
            (Transport::InfiniBand, LinkLayer::InfiniBand) => "InfiniBand",
            (Transport::InfiniBand, LinkLayer::Ethernet) => "RoCE",
            (Transport::Iwarp, _) => "iWARP",
            (Transport::Other, _) => "other",
        }
    }

    /// The index of the partition that `btl_verbs_pkey` names, with or without the bit for full membership.
    pub fn partition_of(&self, key: u16) -> Result<u16, String> {
        let index_of =
            |key: u16| self.partition_keys.iter().position(|&own| own == key).map(|index| index as u16);
        let here = self.partition_keys.iter().filter(|&&own| own & !FULL_MEMBER != 0);
        index_of(key | FULL_MEMBER).ok_or_else(|| match index_of(key & !FULL_MEMBER) {
            Some(_) => format!(
                "it is only a limited member of partition {key:#06x}, which btl_verbs_pkey names; have the subnet manager make it a full one"
            ),
            None => format!(
                "it is not in partition {key:#06x}, which btl_verbs_pkey names; it has {}",
                here.map(|own| format!("{own:#06x}")).collect::<Vec<_>>().join(", ")
            ),
        })
    }

    /// What is usual for its kind.
    pub fn latency_ns(&self) -> u32 {
        match (self.transport, self.link) {
            (Transport::Iwarp, _) => 5000,
            (_, LinkLayer::Ethernet) => 2000,
            _ => 1000,
        }
    }

    /// The addresses worth telling peers: the first of each kind, or else the one that was asked for.
    pub fn offered_gids(&self, index: Option<u8>) -> Vec<Gid> {
        let kind = |gid: &Gid| -> (Protocol, bool, bool) {
            (gid.protocol, gid.address.addr().is_ipv4(), gid.is_link_local())
        };
        let mut offered: Vec<Gid> = Vec::new();
        for gid in self.gids.iter().filter(|gid| index.is_none_or(|index| gid.index == index)) {
            if offered.iter().all(|earlier| kind(earlier) != kind(gid)) {
                offered.push(*gid);
            }
        }
        offered
    }
}

/// The data rate of a link, from the codes that verbs gives for its width and speed.
pub(crate) fn speed_mbps(width: u8, speed: u8) -> u32 {
    let pick = |table: &[u32], code: u8| table.get(code.trailing_zeros() as usize).copied().unwrap_or(1);
    pick(&[1, 4, 8, 12, 2], width) * pick(&weftline_opal::rdma::LANE_SPEEDS.map(|(_, mbps)| mbps), speed)
}
