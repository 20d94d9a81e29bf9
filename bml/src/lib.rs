//! One reliable, ordered endpoint for each peer, over its chosen rails.
//!
//! Internal to Weftline. It knows nothing of tags, and names no component.

mod bond;
mod network;
pub mod store;
mod surroundings;

pub use bond::Bond;
pub use network::assemble;
pub use surroundings::{Change, Clock, Observer, Surroundings};
