//! libfabric, loaded at run time: provider discovery, owned handles, and an endpoint that knows its peers.
//!
//! Internal to Weftline.

mod discovery;
mod endpoint;
mod hub;
mod liveness;
mod objects;
mod provider;
mod region;
mod rules;
mod sys;
mod variables;

pub use discovery::{declare, open};
pub use endpoint::{Completion, Operation};
pub use hub::{Datagram, Hub, HubEvent};
pub use provider::{Error, Need, Traits};
pub use region::Region;
