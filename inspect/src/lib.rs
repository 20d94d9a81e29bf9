//! What the ranks of a live job are doing, and why it hangs.
//!
//! Internal to Weftline. A rank that waits for long posts its wait on a [`Board`], from which its helper thread answers. A
//! [`survey`] asks every rank twice, and [`diagnose`] draws the conclusions without any I/O.
#![forbid(unsafe_code)]

mod board;
mod diagnosis;
mod inspector;
mod names;
mod server;
mod status;
mod survey;
mod text;
mod wire;

pub use board::Board;
pub use diagnosis::{Finding, FindingKind, diagnose};
pub use inspector::{Inspector, Params};
pub use status::{Action, Call, JobStatus, Need, Peer, State, Status, Unmatched, Wait};
pub use survey::{Survey, survey};
pub use text::describe;
#[doc(hidden)]
pub use wire::Answer;
