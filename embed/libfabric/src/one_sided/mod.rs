//! Reads, writes and atomics, as calls that the peer's endpoint answers in order.

mod origin;
mod target;
mod wire;

pub use origin::{Origin, Transfer};
pub use target::{Region, Regions, Target};
pub use wire::{Access, Atomic, Form, LARGEST_ATOMIC};
