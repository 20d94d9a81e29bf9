//! Windows: one-sided access to the memory of a group.
//!
//! Internal to Weftline. A [`Window`] reaches memory that it has mapped by loads and stores. Any other operation joins
//! a batch on the link to its target, whose service carries it out. Large puts and gets go through the endpoint's own.

mod action;
mod control;
mod error;
pub mod heap;
mod layout;
mod mappings;
mod origin;
mod service;
mod window;
mod wire;

pub use action::Action;
pub use control::LockMode;
pub use error::Error;
pub use layout::{Block, Data, Layout, Piece, Transfer};
pub use origin::next_finished;
pub use window::{Flavor, Operation, Part, Setup, Window};
