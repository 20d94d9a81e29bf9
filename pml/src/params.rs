//! The parameters of the matching layer.

use crate::rendezvous::Protocol;
use std::time::Duration;
use weftline_btl::Bytes;
use weftline_mca_params::params;

params! {
    /// The parameters of the matching layer.
    pub struct Params: "pml" {
        /// The memory for unexpected messages, which arrive before their receives are posted. Past it, senders keep
        /// their data and send only envelopes. Those count toward the limit too, but are never refused. With 0, every
        /// send waits for its receive.
        unexpected_limit: Bytes = "256m";
        /// How a large message moves within a host: stream copies it twice through shared memory, direct has
        /// each end copy half straight between the buffers, pull has the receiver copy it all, and auto
        /// times all three and uses the fastest.
        large_protocol: Protocol = "auto";
        /// How long to wait for an unreachable peer before failing the operations that need it.
        peer_timeout: Duration = "30s";
    }
}
