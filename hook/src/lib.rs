//! Hooks, which see and change what passes between the matching layer and the transports: the contract that
//! each one keeps, and the ones that come with Weftline.
//!
//! A hook registers itself with [`inventory::submit!`] and a [`Component`], and gives each worker one [`Hook`].

mod contract;
mod fault;
mod files;
mod forward;
mod guard;
mod noop;
mod perf;
mod snapshots;
mod stack;
mod trace;

pub use contract::{Access, AccessKind, Collective, Component, Hook, Identity, Message, Wait, WaitKind};
pub use forward::{Frames, Frames as BtlWrapper, Matcher, Matcher as MtlWrapper};
pub use inventory;
pub use weftline_btl as btl;
pub use weftline_mca_params::{Error as ParamError, Registry, params};
pub use weftline_mtl as mtl;
pub use weftline_opal::{Card, Environment, PeerId};

#[doc(hidden)]
pub use stack::{Hooks, Stack, Totals};

/// What `perf` and `trace` write.
#[doc(hidden)]
pub mod formats {
    pub use crate::files::{Kind, Origin, write_whole};
    pub use crate::perf::{Accesses, Call, CollectiveRow, Counts, Failover, Row, Time};
    pub use crate::trace::{Slice, Timeline};
}
