//! libibverbs and its kin, loaded at run time: one port discovery for every component, and owned handles.
//!
//! Internal to Weftline.

mod device;
mod discovery;
pub mod fabric;
pub mod manager;
mod port;
pub mod queues;
pub mod rules;
mod sys;

pub use device::{Device, Region};
pub use discovery::{declare, discover, place, query};
pub use port::{LinkLayer, Port, Transport};
