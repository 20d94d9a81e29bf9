//! The chunks of its neighbours' heaps that a worker has mapped.

use hashbrown::HashMap;
use std::sync::{Arc, Weak};
use weftline_btl::{PeerId, SharedMemory};

/// By peer and by the chunk's number there.
#[derive(Default)]
pub struct Mappings(HashMap<(PeerId, u64), Weak<SharedMemory>>);

impl Mappings {
    /// The one mapping of a chunk that all windows share, since a process may have only so many.
    pub fn keep_one(&mut self, chunk: (PeerId, u64), fresh: SharedMemory) -> Arc<SharedMemory> {
        self.0.get(&chunk).and_then(Weak::upgrade).unwrap_or_else(|| {
            let kept = Arc::new(fresh);
            self.0.retain(|_, mapping| mapping.strong_count() > 0);
            self.0.insert(chunk, Arc::downgrade(&kept));
            kept
        })
    }
}
