//! How a blocking call reaches the engine.

use weftline_pml::{Engine, Failure};

/// Lends a worker's engine, under its lock if it has one. The calls fail if this process has no such worker.
pub trait Driver {
    /// Lends it once.
    fn with<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> Result<T, Failure>;

    /// Makes progress until `ready` gives a value. It may sleep until a module has news, and `ready` may run on another
    /// thread that polls meanwhile.
    fn wait<T>(&mut self, ready: impl FnMut(&mut Engine) -> Option<T>) -> Result<T, Failure>;

    /// Makes progress once, the embedder's own too.
    fn poll(&mut self);
}
