//! Groups, and what their members do together.
//!
//! Internal to Weftline. A [`schedule`] says who sends what to whom, and does no I/O. A [`Communicator`] carries it out
//! with tagged messages and its host's segment, and blocks through the [`Driver`] of whoever embeds the engine.

mod call;
mod communicator;
mod driver;
mod execution;
mod group;
mod params;
mod reduction;
pub mod schedule;
mod segment;

pub use call::{Call, Callback, Packer, Reducer};
pub use communicator::Communicator;
pub use driver::Driver;
pub use group::{Error, Expected, Group, Signal};
pub use params::{declare, read_forced};
pub use reduction::{Element, ForeignLoop, Operator, Reduction, replace};
pub use segment::SLOT;
