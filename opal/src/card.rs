//! What a module tells its peers about itself.

use crate::placement::Placement;
use serde::{Deserialize, Serialize};

bitflags::bitflags! {
    /// What a module can do beyond carrying frames.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Abilities: u32 {
        /// The rail fails only with its peer, so its frames need no numbers and no fallback.
        const LOSSLESS = 1;
        /// The module matches tags itself. Its framework sets this.
        const MATCHING = 2;
    }
}

/// Which peers a module can reach, given that they have a module of the same component.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reach {
    /// Its own worker.
    Worker,
    /// The other workers of its host.
    Host,
    /// Every other worker whose module names the same fabric.
    Fabric(String),
    /// The workers that IP can reach from these addresses.
    Ip {
        /// The interface's addresses, with their prefixes.
        addresses: Vec<ipnet::IpNet>,
        /// A bridge is tried last.
        is_bridge: bool,
    },
    /// The RDMA ports that one of these addresses can reach.
    #[doc(hidden)]
    Rdma(Vec<crate::rdma::Gid>),
}

/// One module's entry in its worker's address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Card {
    /// The component's name, which the framework fills in.
    pub component: String,
    /// The port or interface.
    pub rail: String,
    /// Modules of one component pair only if they agree in this, such as the name of a provider.
    pub dialect: String,
    /// Whom the module reaches.
    pub reach: Reach,
    /// Time for the smallest message to cross, in nanoseconds.
    pub latency_ns: u32,
    /// Processor time for each message, in nanoseconds.
    pub overhead_ns: u32,
    /// Megabits a second.
    pub bandwidth_mbps: u32,
    /// Only the modules with the highest exclusivity carry a peer's messages; the others are fallbacks.
    pub exclusivity: u32,
    /// What the module can do.
    pub abilities: Abilities,
    /// What a peer's module needs in order to connect. Only the component reads it.
    pub contact: Vec<u8>,
    /// Where its adapter stands among the host's equal ones.
    #[doc(hidden)]
    pub placement: Placement,
}

impl Card {
    /// A card with the figures of gigabit Ethernet and the lowest exclusivity.
    pub fn new(rail: &str, reach: Reach) -> Self {
        Self {
            component: String::new(),
            rail: rail.into(),
            dialect: String::new(),
            reach,
            latency_ns: 25_000,
            overhead_ns: 2_000,
            bandwidth_mbps: 1_000,
            exclusivity: 0,
            abilities: Abilities::empty(),
            contact: Vec::new(),
            placement: Placement::Alone,
        }
    }

    /// `btl` or `mtl`.
    pub fn framework(&self) -> &'static str {
        if self.abilities.contains(Abilities::MATCHING) { "mtl" } else { "btl" }
    }

    /// The name for messages.
    pub fn label(&self) -> String {
        label(self.framework(), &self.component, Some(&self.rail))
    }
}

/// `tcp/eth0`, `sm` for a component whose one rail has its name, or `mtl/ofi/efa:rdmap0`.
pub fn label(framework: &str, component: &str, rail: Option<&str>) -> String {
    let parts = [
        Some(framework).filter(|&framework| framework != "btl"),
        Some(component),
        rail.filter(|&rail| rail != component),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}
