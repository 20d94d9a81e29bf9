//! One reliable, ordered endpoint for each peer, over its chosen rails.
//!
//! Internal to Weftline. It knows nothing of tags, and names no component.

mod network;
mod peer_map;
mod reliable;
pub mod store;
mod surroundings;

pub use network::assemble;
pub use peer_map::PeerMap;
pub use reliable::Reliable;
pub use surroundings::{Change, Clock, Observer, Surroundings};
