//! The way to another port, and what a site may set for it.

use crate::sys::Owned;
use crate::sys::verbs::*;
use crate::{Device, Port};
use std::io;
use std::sync::Arc;

/// What a site may set for every connection.
#[derive(Clone, Copy)]
pub struct Policy {
    /// `None` leaves it to the connection manager, or else is 0.
    pub service_level: Option<u8>,
    /// The same.
    pub traffic_class: Option<u8>,
    /// An acknowledgement is given 4 µs times 2 to this power.
    pub ack_timeout: u8,
    /// Of an unanswered packet.
    pub retries: u8,
    /// Of a packet for which the receiver has no buffer. 7 means for ever.
    pub not_ready_retries: u8,
    /// The code for the pause between those.
    pub not_ready_pause: u8,
}

impl Policy {
    pub(crate) fn mark(&self, path: &mut ibv_ah_attr) {
        path.sl = self.service_level.unwrap_or(path.sl);
        path.grh.traffic_class = self.traffic_class.unwrap_or(path.grh.traffic_class);
    }
}

/// The code for an MTU in bytes.
pub(crate) fn mtu_code(bytes: u32) -> u32 {
    bytes.clamp(256, 4096).ilog2() - 7
}

/// The way from one of our ports to another port.
#[derive(Clone, Copy)]
pub struct Route(pub(super) ibv_ah_attr);

impl Route {
    /// From our GID with this index, to the peer's LID and GID.
    pub fn new(port: &Port, own_gid: u8, lid: u16, gid: [u8; 16], policy: &Policy) -> Self {
        let grh = ibv_global_route {
            dgid: ibv_gid { raw: gid },
            sgid_index: own_gid,
            hop_limit: 64,
            ..Default::default()
        };
        // Ethernet needs the global header, and so do some InfiniBand ports, such as virtual ones.
        let mut path =
            ibv_ah_attr { grh, dlid: lid, is_global: 1, port_num: port.number, ..Default::default() };
        policy.mark(&mut path);
        Self(path)
    }
}

/// Where datagrams go.
#[derive(Clone)]
pub struct Destination(pub(super) Arc<Owned<ibv_ah>>, pub(super) u32);

impl Destination {
    /// The queue pair with this number at the end of `route`.
    pub fn new(device: &Device, mut route: Route, queue: u32) -> io::Result<Self> {
        let verbs = device.verbs;
        // SAFETY: the handle keeps its domain.
        let handle = unsafe {
            Owned::new(
                verbs.ibv_create_ah(device.domain.get(), &mut route.0),
                verbs.ibv_destroy_ah,
                device.domain.clone(),
            )
        };
        Ok(Self(handle?, queue))
    }
}
