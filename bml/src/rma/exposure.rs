//! Regions that an adapter reads by itself, so that a get needs no help from their owner.
//!
//! The owner sends the adapter's key when it registers such a region. If the region is for one get, the peer reads and
//! then says so. Whatever goes wrong with a read, the get is asked for in the usual way.

use super::types::RemoteKey;
use super::wire::{LONGEST_KEY, Notice, Readable};
use crate::{PeerMap, PeerQueues};
use hashbrown::HashMap;
use weftline_btl::{Exposed, Module, PeerId};

/// The most that are exposed to one peer, or kept of one, since each pins memory.
const MOST: usize = 256;

#[derive(Default)]
struct Peer {
    ours: HashMap<u64, Exposed>,
    theirs: HashMap<u64, Readable>,
}

#[derive(Default)]
pub struct Exposures {
    peers: PeerMap<Peer>,
    notices: PeerQueues<Notice>,
}

impl Exposures {
    #[inline(always)]
    pub fn has_output(&self) -> bool {
        !self.notices.is_empty()
    }

    /// # Safety
    /// `memory` must stay valid until [`Exposures::end`] or [`Exposures::forget`].
    pub unsafe fn expose(
        &mut self,
        module: &mut dyn Module,
        peer: PeerId,
        region: RemoteKey,
        memory: *const [u8],
        is_lasting: bool,
    ) {
        if self.peers.get(peer).is_some_and(|state| state.ours.len() == MOST) {
            return;
        }
        // SAFETY: the promise is the same.
        let exposed = unsafe { module.expose(peer, memory) };
        if let Some(exposed) = exposed.filter(|exposed| exposed.key.len() <= LONGEST_KEY) {
            let readable = Readable { length: memory.len(), key: exposed.key.clone(), is_lasting };
            self.notices.push(peer, Notice::Exposed(region, readable));
            self.peers.get_or_default(peer).ours.insert(region.0, exposed);
        }
    }

    /// False if the region was not exposed to this peer.
    pub fn end(&mut self, peer: PeerId, region: RemoteKey) -> bool {
        self.peers.get_mut(peer).is_some_and(|state| state.ours.remove(&region.0).is_some())
    }

    /// The same, and the peer is told.
    pub fn withdraw(&mut self, peer: PeerId, region: RemoteKey) {
        if self.end(peer, region) {
            self.notices.push(peer, Notice::Withdrawn(region));
        }
    }

    pub fn keep_key(&mut self, peer: PeerId, region: RemoteKey, readable: Readable) {
        let theirs = &mut self.peers.get_or_default(peer).theirs;
        if theirs.len() < MOST {
            theirs.insert(region.0, readable);
        }
    }

    /// The key for one get from a region of the peer's.
    pub fn use_key(&mut self, peer: PeerId, region: RemoteKey) -> Option<Readable> {
        let theirs = &mut self.peers.get_mut(peer)?.theirs;
        match theirs.get(&region.0)? {
            readable if readable.is_lasting => Some(readable.clone()),
            _ => theirs.remove(&region.0),
        }
    }

    pub fn drop_key(&mut self, peer: PeerId, region: RemoteKey) {
        if let Some(state) = self.peers.get_mut(peer) {
            state.theirs.remove(&region.0);
        }
    }

    /// The owner hears of the read unless the key has lasted.
    pub fn tell_consumed(&mut self, peer: PeerId, region: RemoteKey) {
        if self.peers.get(peer).is_none_or(|state| !state.theirs.contains_key(&region.0)) {
            self.notices.push(peer, Notice::Consumed(region));
        }
    }

    /// Says whether anything went.
    pub fn transmit(&mut self, module: &mut dyn Module) -> bool {
        let mut moved = false;
        self.notices.visit(|peer, queue| {
            while queue.front().is_some_and(|notice| notice.send(module, peer)) {
                queue.pop_front();
                moved = true;
            }
        });
        moved
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.peers.remove(peer);
        self.notices.remove(peer);
    }
}
