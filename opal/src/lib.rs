//! What components stand on: their registry and lifecycle, diagnostics, the helper thread, and the
//! cards and addresses by which workers find each other.
//!
//! Internal to Weftline. Component authors reach what they need through `weftline-btl`.
#![deny(unsafe_code)]

mod address;
mod alarm;
mod allocator;
pub mod biased;
mod card;
pub mod connector;
pub mod crowd;
mod diagnostics;
pub mod dispatcher;
mod events;
mod fault;
pub mod foreign;
pub mod fork;
mod framework;
mod helper;
mod host;
pub mod interfaces;
pub mod limits;
mod link_table;
pub mod locator;
pub mod memcheck;
pub mod memory;
mod peer;
pub mod placement;
pub mod process;
mod quiet;
pub mod rdma;
mod ready;
mod runtime;
mod transports;

pub use address::{Absent, Address, BadAddress, Profile, WorkerId};
pub use alarm::{Alarm, any_of};
pub use allocator::NamingLimits;
pub use card::{Abilities, Card, Reach, label};
pub use diagnostics::Diagnostics;
pub use events::{ErrorEvent, Event, Events, QueueError};
pub use fault::Fault;
pub use framework::{
    Component, Entry, Environment, Framework, Opened, Unavailable, declare_log, log_settings,
};
pub use helper::{Helper, Service, Watch};
pub use host::{Host, random};
pub use link_table::Table;
pub use peer::PeerId;
pub use quiet::Quiet;
pub use ready::Ready;
pub use runtime::{Job, PathChange, Runtime};
pub use transports::{Bench, Rail, Rails, Transports, declare_overrides};
