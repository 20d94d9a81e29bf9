//! Typed parameters: their declarations, their sources, and which source wins.
//!
//! Internal to Weftline. Component authors reach what they need through `weftline-btl`.
//!
//! [`Sources`] collects text from the command line, the environment and files. A [`Registry`] checks that
//! text against each [`Declaration`] as it is made, and [`params!`] turns the result into a plain struct, so
//! that nothing is looked up by name afterwards.
#![forbid(unsafe_code)]

mod error;
mod file;
mod kind;
mod number;
mod registry;
mod setting;
mod sources;
mod typed;
mod vocabulary;

pub use error::{Error, Warning};
pub use kind::{ComponentList, Kind, Value};
pub use number::Bytes;
pub use registry::{Declaration, Parameter, Registry};
pub use setting::{Level, Origin, Setting};
pub use sources::{Sources, read_text};
pub use typed::Typed;
pub use vocabulary::Vocabulary;
