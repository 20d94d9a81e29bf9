//! Windows: one-sided access to the memory of a group.
//!
//! Internal to Weftline. A [`Window`] reaches memory that it has mapped by loads and stores. Any other operation joins
//! a batch on the link to its target, whose service carries it out. Large puts and gets go through the endpoint's own.

mod action;
#[allow(missing_docs, reason = "it is public only for fuzzing")]
mod control;
mod error;
pub mod heap;
mod layout;
mod mappings;
mod origin;
#[allow(missing_docs, reason = "it is public only for fuzzing")]
mod service;
mod window;
#[allow(missing_docs, reason = "it is public only for fuzzing")]
mod wire;

pub use action::Action;
pub use control::LockMode;
pub use error::Error;
pub use layout::{Block, Data, Layout, Piece, Transfer};
pub use origin::next_finished;
pub use window::{Flavor, Operation, Part, Setup, Window};

/// What a fuzzer needs to serve batches.
#[doc(hidden)]
pub mod target {
    pub use crate::control::Control;
    pub use crate::service::{Exposure, Reach};
    pub use crate::wire::{Ask, Verdict};
}
