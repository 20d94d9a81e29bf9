//! Tagged messages over byte transports: matching, protocols and flow control.
//!
//! Internal to Weftline. The [`Engine`] makes no system call and is handed its clock, so tests drive it over
//! a simulated network.

mod arrive;
mod buffer;
mod credit;
mod engine;
mod failure;
mod invitation;
pub mod matcher;
mod offload;
mod peers;
mod receive;
mod send;
mod senders;
mod transfer;
mod tuner;
mod types;
mod wire;

use weftline_bml::slots;

pub use buffer::{Buffer, Mover};
pub use credit::first_credit;
pub use engine::{Engine, Params, Setup};
pub use matcher::Pattern;
pub use senders::Membership;
pub use types::{Completion, Failure, Handle, Hoarder, Loss, Message, Mode, Outcome, Started, Token};
pub use weftline_mtl::Envelope;
