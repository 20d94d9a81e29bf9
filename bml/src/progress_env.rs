//! What the layer is handed of the world, so that tests can simulate it.

use slog::Logger;
use std::sync::Arc;
use weftline_btl::{Address, Fault};
use weftline_selection::FabricMap;

/// Nanoseconds since any fixed moment. No small message reads it.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

/// Something that has happened to a peer. Paths are named as in `tcp/eth0`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Change<'a> {
    Connected { path: &'a str },
    Lost(&'a Fault),
    PathDown { path: &'a str, cause: &'a str },
    PathUp { path: &'a str },
}

/// Hears of changes, on the caller's thread or the helper's.
pub type Observer = Arc<dyn Fn(&Address, Change<'_>) + Send + Sync>;

/// The time, the fabric, and whom to tell.
#[derive(Clone)]
pub struct ProgressEnv {
    /// The time.
    pub clock: Clock,
    /// Who hears of peers and paths that come and go.
    pub observer: Observer,
    /// The fabric, for selection.
    pub map: Arc<FabricMap>,
    /// Where to tell the details.
    pub log: Logger,
}
