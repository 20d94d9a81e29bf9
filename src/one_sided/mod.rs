//! Windows, in a form that safe code cannot race on.

mod errors;
mod locked;
mod raw;
mod window;

pub use locked::{Lock, Locked};
pub use raw::RawWindow;
pub use window::Window;
