//! Another user of the endpoints, which the engine's progress drives too.

use std::any::Any;
use weftline_bml::{Bml, Handler};

/// Active messages of this kind and above are for the other layer.
pub const FIRST_OTHER_KIND: u8 = 0x20;
/// So are the tokens that have this bit.
pub const OTHER_TOKEN: u64 = 1 << 62;

/// Its handler gets the active messages from [`FIRST_OTHER_KIND`] on, and the tokens with [`OTHER_TOKEN`]. It hears
/// of a lost peer once that has been closed.
pub trait Layer: Handler + Any + Send {
    /// Follows each poll of the endpoints, and says whether anything happened.
    fn progress(&mut self, _bml: &mut Bml) -> bool {
        false
    }

    /// Whether progress is due soon even if no module has news.
    fn has_deadlines(&self) -> bool {
        false
    }
}
