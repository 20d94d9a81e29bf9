//! The parameters of `verbs`, and what they mean for one port.

use crate::{Bytes, choices, params};
use std::time::Duration;
use weftline_common_verbs::Device;

choices! {
    pub enum Handshake {
        Auto = "auto",
        Manager = "rdmacm",
        Datagrams = "udcm",
    }
}

params! {
    pub struct Params: "btl_verbs" {
        /// Largest message sent without waiting for its receive.
        eager_limit: Bytes = "32k", in 0..=1 << 20;
        /// The entry of each port's GID table to use. Unset, the best one for each peer is chosen.
        gid_index: Option<u16> = "", in 0..=255;
        /// How connections are made: by rdmacm, or by datagrams (udcm). With auto, by rdmacm where both ports have an IP address.
        handshake: Handshake = "auto";
        /// The 8k buffers that one port's peers share. With 0, there are 512, or 4096 on iWARP.
        receive_buffers: u32 = "0", in 0..=1 << 14;
        /// The adapter waits 4 us times 2 to this power for an acknowledgement, and gives a rail up after 7 such waits.
        ack_timeout: u16 = "16", in 1..=31;
        /// How long a port is given to reach a peer before the next is tried. rdmacm repeats a lost call only after 4.6 s.
        connect_timeout: Duration = "15s";
        /// The connections that one port opens at a time, or 0 for any number.
        connect_window: u32 = "32";
        /// The connections that one port keeps, beyond which idle ones close. With 0, it is a core's share of the device's queue pairs, and at most 4096.
        max_connections: u32 = "0";
    }
}

/// Each connection pins about 20 KiB.
pub const CONNECTIONS: std::ops::RangeInclusive<usize> = 4..=4096;

pub fn most_connections(params: &Params, device: &Device) -> usize {
    let most = match params.max_connections {
        0 => (device.most_queue_pairs() / weftline_opal::placement::cores()).min(*CONNECTIONS.end()),
        chosen => chosen as usize,
    };
    most.max(*CONNECTIONS.start())
}
