//! One reliable, ordered endpoint for each peer, over its chosen rails.
//!
//! Internal to Weftline. It knows nothing of tags, and names no component. A [`Bml`] lends an [`Endpoint`] for
//! sending, and tells a [`Handler`] what arrives.

mod backlog;
mod bml;
mod carrier;
pub mod conformance;
mod directory;
mod endpoint;
mod handler;
mod helper_polled;
mod network;
mod peer_map;
mod peer_queues;
mod peers;
mod progress_env;
mod reliable;
mod rma;
pub mod slots;
pub mod store;

pub use bml::Bml;
pub use endpoint::{Endpoint, SegmentKey, SingleCopy};
pub use handler::{Handler, Loss, Opened, Path};
pub use peer_map::PeerMap;
pub use peer_queues::PeerQueues;
pub use progress_env::{Change, Clock, Observer, ProgressEnv};
pub use reliable::Reliable;
pub use rma::{
    Access, Atomic, Call, Completion, LARGEST_CALL, Label, Refused, Registrar, Remote, RemoteKey, Service,
    Width,
};

/// The number of kinds that active messages can have.
pub const KINDS: u8 = rma::FIRST_KIND;
