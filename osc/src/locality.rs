//! Which peers this worker can share memory with, as their addresses tell, and which of their chunks it has mapped.

use hashbrown::HashMap;
use std::sync::{Arc, Weak};
use weftline_bml::Bml;
use weftline_btl::{PeerId, Reach, SharedMemory};
use weftline_opal::Host;

#[derive(Default)]
pub struct Locality {
    /// By peer, so that each address is read once.
    is_near: Vec<Option<bool>>,
    chunks: HashMap<(PeerId, u64), Weak<SharedMemory>>,
}

/// A worker's host, if one of its modules shares memory there.
fn shared_host(bml: &Bml, worker: PeerId) -> Option<Host> {
    let profile = bml.address(worker)?.profile();
    profile.cards.iter().any(|card| card.reach == Reach::Host).then_some(profile.host)
}

impl Locality {
    /// The one mapping of a peer's chunk that all windows share, since a process may have only so many.
    pub fn keep_one(&mut self, chunk: (PeerId, u64), fresh: SharedMemory) -> Arc<SharedMemory> {
        self.chunks.get(&chunk).and_then(Weak::upgrade).unwrap_or_else(|| {
            let kept = Arc::new(fresh);
            self.chunks.retain(|_, mapping| mapping.strong_count() > 0);
            self.chunks.insert(chunk, Arc::downgrade(&kept));
            kept
        })
    }

    pub fn shares_memory(&mut self, bml: &Bml, own: PeerId, peer: PeerId) -> bool {
        if bml.address(peer).is_none() {
            return false;
        }
        if self.is_near.len() <= peer.index() {
            self.is_near.resize(peer.index() + 1, None);
        }
        let compare = || {
            shared_host(bml, own).zip(shared_host(bml, peer)).is_some_and(|(ours, theirs)| ours.is(&theirs))
        };
        *self.is_near[peer.index()].get_or_insert_with(compare)
    }
}
