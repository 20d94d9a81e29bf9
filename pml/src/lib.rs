//! Tagged messages over endpoints: matching, protocols and flow control.
//!
//! Internal to Weftline. The [`Engine`] makes no system call and is handed its clock, so tests drive it over
//! a simulated network. It composes a sender, a receiver, the rendezvous that fetches large messages, and the
//! offload to transports that match. Each owns its state, and none of them knows the engine.

mod buffer;
mod credit;
mod engine;
mod invitation;
mod layer;
pub mod matcher;
mod offload;
mod outbox;
mod params;
mod parts;
mod receiver;
mod records;
mod rendezvous;
mod sender;
mod types;
mod wire;

pub use buffer::{Buffer, Mover};
pub use credit::first_credit;
pub use engine::{Engine, Inquiry, Membership, Setup};
pub use layer::{FIRST_OTHER_KIND, Layer, OTHER_TOKEN};
pub use matcher::Pattern;
pub use params::Params;
pub use records::Room;
pub use types::{Failure, Handle, Message, Mode, Outcome, SenderLoad, Started};
pub use weftline_bml::Loss;
pub use weftline_inspect::Call as WaitingCall;
pub use weftline_mtl::Envelope;
