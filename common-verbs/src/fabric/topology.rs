//! What a sweep finds.

use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt;

/// By their bits in PortInfo. The speeds from FDR on are those of its extended field.
const LANES: [u8; 5] = [1, 4, 8, 12, 2];
/// PortInfo has no bit for FDR10.
const SPEEDS: [(&str, u32); 7] = {
    let [sdr, ddr, qdr, _, fdr, edr, hdr, ndr, _] = weftline_opal::rdma::LANE_SPEEDS;
    [sdr, ddr, qdr, fdr, edr, hdr, ndr]
};

/// A link's width and speed, shown as `4xEDR`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    lanes: u8,
    speed: u8,
}

impl Rate {
    /// The best among two sets of bits.
    pub(super) fn best(widths: u8, speeds: u8) -> Option<Self> {
        let lanes =
            (0..).zip(LANES).filter(|(bit, _)| widths >> bit & 1 == 1).map(|(_, lanes)| lanes).max()?;
        Some(Self { lanes, speed: (speeds & 0x7f).checked_ilog2()? as u8 })
    }

    fn mbps(self) -> u32 {
        u32::from(self.lanes) * SPEEDS[usize::from(self.speed)].1
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.lanes, SPEEDS[usize::from(self.speed)].0)
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A GUID does not fit a JSON number.
fn hex<S: Serializer>(guid: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{guid:#018x}"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum NodeKind {
    #[default]
    Host,
    Switch,
    Router,
}

/// One port of a node.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct NodePort {
    #[serde(serialize_with = "hex")]
    pub guid: u64,
    pub lid: u16,
    pub lmc: u8,
    /// `None` until it has answered.
    pub is_up: Option<bool>,
    pub active: Option<Rate>,
    /// The bits of the widths and of the speeds that it supports.
    #[serde(skip)]
    pub(super) supported: (u8, u8),
    /// The index of the node at the other end, and its port.
    #[serde(skip)]
    pub(super) peer: Option<(u32, u8)>,
}

/// A switch, or a host's adapter.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Node {
    #[serde(serialize_with = "hex")]
    pub guid: u64,
    pub kind: NodeKind,
    pub description: String,
    pub port_count: u8,
    #[serde(serialize_with = "hex")]
    pub system_guid: u64,
    pub vendor: u32,
    pub device: u16,
    /// Those that have been seen, by number.
    pub ports: BTreeMap<u8, NodePort>,
    #[serde(skip)]
    pub(super) is_enhanced: bool,
}

/// A port, as people know it.
#[derive(Clone, Copy, Serialize)]
#[allow(missing_docs)]
pub struct End<'a> {
    #[serde(serialize_with = "hex")]
    pub guid: u64,
    pub description: &'a str,
    pub port: u8,
}

impl fmt::Display for End<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x} {:?} port {}", self.guid, self.description, self.port)
    }
}

/// A cable.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Link<'a> {
    pub from: End<'a>,
    pub to: End<'a>,
    pub rate: Option<Rate>,
    /// The best that both ends support.
    pub supported: Option<Rate>,
}

/// A link with its rate, and the higher one that both ends support.
pub struct Degraded<'a>(Link<'a>, Rate, Rate);

impl fmt::Display for Degraded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}: {} instead of {}", self.0.from, self.0.to, self.1, self.2)
    }
}

/// Why a topology is incomplete. It is a sentence that names the node.
pub type Problem = String;

/// The nodes, beginning with this host's own.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Topology {
    pub nodes: Vec<Node>,
    /// With none, it is complete.
    pub problems: Vec<Problem>,
    pub passes: u32,
}

impl Node {
    pub(super) fn end(&self, port: u8) -> End<'_> {
        End { guid: self.guid, description: &self.description, port }
    }
}

impl Topology {
    /// The node and the port at the other end of a port's cable.
    pub(super) fn across(&self, port: &NodePort) -> Option<(&Node, u8, &NodePort)> {
        let (index, number) = port.peer?;
        let node = &self.nodes[index as usize];
        Some((node, number, node.ports.get(&number)?))
    }

    /// Each link once.
    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        self.nodes.iter().flat_map(move |node| {
            node.ports.iter().filter_map(move |(&number, port)| {
                let (peer, peer_number, other) = self
                    .across(port)
                    .filter(|&(peer, other, _)| (node.guid, number) <= (peer.guid, other))?;
                let supported =
                    Rate::best(port.supported.0 & other.supported.0, port.supported.1 & other.supported.1);
                Some(Link {
                    from: node.end(number),
                    to: peer.end(peer_number),
                    rate: port.active.or(other.active),
                    supported,
                })
            })
        })
    }

    /// The links that run below what both ends support, the worst first.
    pub fn degraded(&self) -> Vec<Degraded<'_>> {
        let rated = self
            .links()
            .filter_map(|link| link.rate.zip(link.supported).map(|(rate, best)| Degraded(link, rate, best)));
        let mut degraded: Vec<_> =
            rated.filter(|Degraded(_, rate, best)| rate.mbps() < best.mbps()).collect();
        degraded.sort_by_key(|Degraded(_, rate, best)| 1000 * rate.mbps() / best.mbps());
        degraded
    }
}

impl Serialize for Topology {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            complete: bool,
            problems: &'a [Problem],
            nodes: &'a [Node],
            links: Vec<Link<'a>>,
        }
        Whole {
            complete: self.problems.is_empty(),
            problems: &self.problems,
            nodes: &self.nodes,
            links: self.links().collect(),
        }
        .serialize(serializer)
    }
}
