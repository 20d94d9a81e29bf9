//! Groups, and what their members do together.
//!
//! Internal to Weftline. A schedule says who sends what to whom, and does no I/O. A [`Group`] carries it out with
//! tagged messages, and blocks through the [`Driver`] of whoever embeds the engine.

mod driver;
mod group;
mod reduction;
mod schedule;

pub use driver::Driver;
pub use group::{Error, Expected, Group, Signal};
pub use reduction::{Element, ForeignLoop, Operator, Reduction};
