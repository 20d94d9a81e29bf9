//! Directed-route subnet management datagrams, laid out as in chapter 14 of the InfiniBand specification.

use super::{Node, NodeKind, NodePort, Rate};

pub const CLASS: u8 = 0x81;
pub const MOST_HOPS: usize = 63;
/// The only method that is ever sent.
const GET: u8 = 1;
const PERMISSIVE_LIDS: [u8; 4] = [0xff; 4];

pub type Datagram = [u8; 256];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attribute {
    NodeDescription = 0x10,
    NodeInfo = 0x11,
    SwitchInfo = 0x12,
    PortInfo = 0x15,
}

/// Asks whichever node lies at the end of `route`, a list of ports to leave by.
pub fn request(id: u32, attribute: Attribute, port: u8, route: &[u8]) -> Datagram {
    let mut datagram = [0; 256];
    datagram[..8].copy_from_slice(&[1, CLASS, 1, GET, 0, 0, 0, route.len() as u8]);
    datagram[12..16].copy_from_slice(&id.to_be_bytes());
    (datagram[17], datagram[23]) = (attribute as u8, port);
    datagram[32..36].copy_from_slice(&PERMISSIVE_LIDS);
    datagram[129..][..route.len()].copy_from_slice(route);
    datagram
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// The kernel keeps the upper half of a transaction's id for itself.
pub fn id(datagram: &Datagram) -> u32 {
    number(&datagram[12..16]) as u32
}

/// Without the bit that gives the direction.
pub fn status(datagram: &Datagram) -> u32 {
    number(&datagram[4..6]) as u32 & 0x7fff
}

/// The attribute in a reply.
pub struct Reply<'a>(&'a [u8]);

impl<'a> Reply<'a> {
    pub fn of(datagram: &'a Datagram) -> Self {
        Self(&datagram[64..128])
    }

    /// The node, the port by which it was entered, and that port's GUID.
    pub fn node_info(&self) -> (Node, u8, u64) {
        let kind = match self.0[2] {
            2 => NodeKind::Switch,
            3 => NodeKind::Router,
            _ => NodeKind::Host,
        };
        let node = Node {
            guid: number(&self.0[12..20]),
            kind,
            port_count: self.0[3],
            system_guid: number(&self.0[4..12]),
            vendor: number(&self.0[37..40]) as u32,
            device: number(&self.0[30..32]) as u16,
            ..Node::default()
        };
        (node, self.0[36], number(&self.0[20..28]))
    }

    pub fn description(&self) -> String {
        String::from_utf8_lossy(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }

    /// Whether port 0 is enhanced, and whether a port has changed since the subnet manager last looked.
    pub fn switch_info(&self) -> (bool, bool) {
        (self.0[16] & 0x08 != 0, self.0[11] & 0x04 != 0)
    }

    /// Whether the port, or for port 0 its whole switch, states speeds above QDR.
    pub fn has_extended_speeds(&self) -> bool {
        self.0[22] & 0x40 != 0
    }

    pub fn port_info(&self, has_extended_speeds: bool, port: &mut NodePort) {
        let extended = if has_extended_speeds { self.0[62] } else { 0 };
        (port.lid, port.lmc) = (number(&self.0[16..18]) as u16, self.0[34] & 7);
        port.is_up = Some(self.0[32] & 0xf > 1);
        port.active = Rate::best(self.0[31], self.0[35] >> 4 & 7 | extended >> 4 << 3);
        port.supported = (self.0[30], self.0[32] >> 4 & 7 | (extended & 0xf) << 3);
    }
}
