//! Another user of the endpoints, which the engine's progress drives too.

use std::any::TypeId;
use std::ops::{Deref, DerefMut};
use weftline_bml::{Bml, Handler};

/// Active messages of this kind and above are for the other layer.
pub const FIRST_OTHER_KIND: u8 = 0x20;
/// So are the tokens that have this bit.
pub const OTHER_TOKEN: u64 = 1 << 62;

/// Its handler gets the active messages from [`FIRST_OTHER_KIND`] on, and the tokens with [`OTHER_TOKEN`]. It hears
/// of a lost peer once that has been closed.
pub trait Layer: Handler + Send + 'static {
    /// Follows each poll of the endpoints, and says whether anything happened.
    fn progress(&mut self, _bml: &mut Bml) -> bool {
        false
    }

    /// Whether progress is due soon even if no module has news.
    fn has_deadlines(&self) -> bool {
        false
    }
}

/// A layer and its type. `Any` would ask for that through a call, which shows in a window's latency.
pub struct Other {
    layer: Box<dyn Layer>,
    kind: TypeId,
}

impl Other {
    pub fn new<T: Layer>(layer: T) -> Self {
        Self { layer: Box::new(layer), kind: TypeId::of::<T>() }
    }

    #[inline(always)]
    pub fn downcast<T: Layer>(&mut self) -> Option<&mut T> {
        // SAFETY: the box was made of that type, and is never replaced.
        (self.kind == TypeId::of::<T>()).then(|| unsafe { &mut *(&raw mut *self.layer).cast() })
    }
}

impl Deref for Other {
    type Target = dyn Layer;

    fn deref(&self) -> &dyn Layer {
        &*self.layer
    }
}

impl DerefMut for Other {
    fn deref_mut(&mut self) -> &mut dyn Layer {
        &mut *self.layer
    }
}
