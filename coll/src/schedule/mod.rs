//! Schedules: who sends what to whom, and what each does with it. They do no I/O.
//!
//! A [`Schedule`] is one member's part in one collective. It is a few stages, each of which gives its [`Round`]s one at a
//! time, so that a long one takes no memory.

mod choice;
mod collective;
mod flat;
mod layout;
mod plan;
mod reorder;
mod round;
mod stage;
mod trees;

pub use choice::{Algorithm, Candidate, Forced, Level, Shape, candidates, choose};
pub use collective::{Block, Blocks, Collective, Kind};
pub use layout::Layout;
pub use plan::{Member, Schedule};
pub use round::{Buffer, Place, Round, Send, Source, Use};
