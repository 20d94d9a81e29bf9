//! Byte transports: the contract that each one keeps, and the ones that come with Weftline.
//!
//! A component registers itself with [`inventory::submit!`] and a [`Component`], gives each worker one
//! [`Module`] for each rail, and proves itself against [`conformance`]. Nothing above this crate names one.

pub mod conformance;
mod contract;
mod copier;
mod framework;
mod loadable;
mod loopback;
mod ofi;
mod payload;
mod process;
mod rdma;
mod shared_memory;
mod sm;
mod tcp;
mod verbs;
mod watched;

pub use contract::{Flow, Header, Key, Limits, Module, Put, Sent, Sink};
pub use framework::Component;
pub use payload::{Payload, Placement};

pub use inventory;
pub use weftline_mca_params::{Bytes, Error as ParamError, Registry, choices, params};
pub use weftline_opal::{Abilities, Address, Card, Environment, Fault, PeerId, Reach, Unavailable};

#[doc(hidden)]
pub use contract::{AdapterKey, Exposed, Packed, Packer, Read};
#[doc(hidden)]
pub use copier::Copier;
#[doc(hidden)]
pub use framework::register;
#[doc(hidden)]
pub use process::Process;
#[doc(hidden)]
pub use shared_memory::SharedMemory;
#[doc(hidden)]
pub use sm::{direct::probe as probe_single_copy, ring::bench as ring_bench};
#[doc(hidden)]
pub use watched::Watched;

/// The usual name for [`Abilities`].
pub type Capabilities = Abilities;
/// The usual name for a [`Card`].
pub type RailInfo = Card;
/// The usual name for [`Sent`].
pub type SendStatus = Sent;
