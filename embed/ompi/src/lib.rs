//! The Rust half of the Open MPI plug-in. `shim/core.h` declares these functions and says what they take.
//!
//! No panic crosses into C: one that reaches an `extern "C"` function prints its message and aborts the rank.
#![allow(clippy::missing_safety_doc, reason = "the shim is the only caller, and core.h is the contract")]

mod blocks;
mod collectives;
mod counters;
mod driver;
mod lifecycle;
mod messages;
mod newcomers;
mod parameters;
mod progress;
mod senders;
mod state;
mod tags;
mod waiters;
mod waiting;
mod windows;

#[global_allocator]
static ALLOCATOR: weftline::raw::NamingLimits = weftline::raw::NamingLimits;
