//! One reliable, ordered endpoint for each peer, over its chosen rails.
//!
//! Internal to Weftline. It knows nothing of tags, and names no component.

mod handler;
mod network;
mod peer_map;
mod peer_queues;
mod reliable;
#[allow(missing_docs, clippy::missing_safety_doc)]
pub mod rma;
pub mod slots;
pub mod store;
mod surroundings;

pub use handler::{Handler, Loss, Opened, Path};
pub use network::assemble;
pub use peer_map::PeerMap;
pub use peer_queues::PeerQueues;
pub use reliable::Reliable;
pub use rma::Completion;
pub use surroundings::{Change, Clock, Observer, Surroundings};
