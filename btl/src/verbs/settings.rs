//! The parameters of `verbs`, and what they mean for one port.

use crate::{Bytes, choices, params};
use std::time::Duration;
use weftline_common_verbs::queues::Policy;
use weftline_common_verbs::{Device, Port};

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
        /// How connections are made: by rdmacm, or by datagrams (udcm). With auto, by rdmacm where both ports are on Ethernet and have an IP address.
        handshake: Handshake = "auto";
        /// The number of 8k buffers in each port's shared receive queue, at least 32. 0 means 512, or 4096 on iWARP.
        receive_buffers: u32 = "0", in 0..=1 << 14;
        /// The queue pair's ACK timeout, as an exponent: the adapter waits 4 us times 2 to this power before it
        /// retransmits. A large fabric may need 18 or more.
        ack_timeout: u16 = "16", in 1..=31;
        /// How many times the adapter retransmits an unacknowledged packet before the rail counts as failed. On
        /// Soft-RoCE, 7 means no limit.
        retry_count: u16 = "6", in 0..=7;
        /// How many times the adapter retransmits a packet after a receiver-not-ready (RNR) NAK. 7 means no limit.
        rnr_retry: u16 = "7", in 0..=7;
        /// How long a sender waits after a receiver-not-ready (RNR) NAK, in InfiniBand's encoding: 12 is 0.64 ms.
        min_rnr_timer: u16 = "12", in 0..=31;
        /// The service level, which is the Ethernet priority on RoCE. Unset, it is that of rdmacm's path, or 0.
        service_level: Option<u16> = "", in 0..=15;
        /// The traffic class. On RoCE v2 and iWARP it is the IP header's ToS byte, so DSCP 26 with ECN is 106.
        traffic_class: Option<u16> = "", in 0..=255;
        /// The InfiniBand partition key, such as 0x8001. Unset or 0, each port uses the first partition of which it is
        /// a full member.
        pkey: Option<u16> = "", in 0..=0xffff;
        /// The largest MTU to use. A connection uses the smaller of its two ports' MTUs.
        mtu: Bytes = "4k", in 256..=4096;
        /// How long to try to connect to a peer over one port before trying the next. rdmacm retransmits a lost
        /// connection request only after 4.6 s.
        connect_timeout: Duration = "15s";
        /// The most connection attempts in progress at once on one port. 0 means no limit.
        connect_window: u32 = "32";
        /// The most connections that a rank keeps open on one port. Near the limit it closes idle ones. 0 means one
        /// core's share of the device's queue pairs, at most 4096.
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

impl Params {
    pub fn policy(&self) -> Policy {
        Policy {
            service_level: self.service_level.map(|level| level as u8),
            traffic_class: self.traffic_class.map(|class| class as u8),
            ack_timeout: self.ack_timeout as u8,
            retries: self.retry_count as u8,
            not_ready_retries: self.rnr_retry as u8,
            not_ready_pause: self.min_rnr_timer as u8,
        }
    }

    /// Gives a port the partition and the MTU that are asked for.
    pub fn adjust(&self, port: &mut Port) -> Result<(), String> {
        port.mtu = port.mtu.min(1 << self.mtu.get().ilog2());
        if let Some(key) = self.pkey.filter(|&key| key != 0) {
            port.partition = port.partition_of(key)?;
        }
        Ok(())
    }
}
