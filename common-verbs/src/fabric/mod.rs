//! Discovering an InfiniBand fabric by directed routes, as a subnet manager does. It only reads.

mod datagram;
mod formats;
mod socket;
mod sweep;
#[cfg(test)]
mod tests;
mod topology;

#[doc(hidden)]
pub use sweep::{Wire, run as sweep};
pub use topology::{Degraded, End, Link, Node, NodeKind, NodePort, Problem, Rate, Topology};

use std::time::Duration;
use weftline_mca_params::params;

params! {
    /// The limits of a sweep.
    pub struct Params: "fabric" {
        /// The port from which `weftline fabric` starts, such as mlx5_0:1. Unset, it is the first InfiniBand port that is up.
        port: String = "";
        /// The most management datagrams (MADs) that `weftline fabric` has outstanding at once.
        window: u32 = "4", in 1..=128;
        /// The most management datagrams that `weftline fabric` has outstanding to one node.
        node_window: u32 = "2", in 1..=128;
        /// How long `weftline fabric` waits for the answer to one management datagram.
        timeout: Duration = "200ms";
        /// How many times `weftline fabric` resends a management datagram straight after it times out.
        retries: u32 = "3", in 0..=100;
        /// The total time that `weftline fabric` may lose to timeouts before it stops and marks its result INCOMPLETE.
        timeout_budget: Duration = "60s";
        /// The most passes that `weftline fabric` makes when links change or nodes do not answer.
        passes: u32 = "3", in 1..=100;
    }
}

/// Sweeps the fabric. `progress` is told the pass and the nodes found in it. The error says why it could not begin.
pub fn discover(params: &Params, progress: &mut dyn FnMut(u32, usize)) -> Result<Topology, String> {
    sweep::run(&mut socket::Socket::open(params)?, params, progress)
        .map_err(|error| format!("the management port has failed: {error}"))
}
