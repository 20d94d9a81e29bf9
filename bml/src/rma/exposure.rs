//! Regions that an adapter reads by itself, so that their one get needs no round trip.
//!
//! The owner sends the adapter's key when it registers such a region. The peer reads, and then says so. Whatever goes
//! wrong with that, the get is asked for in the usual way.

use super::types::RemoteKey;
use super::wire::{LONGEST_KEY, Notice};
use crate::{PeerMap, PeerQueues};
use hashbrown::HashMap;
use weftline_btl::{AdapterKey, Exposed, Module, PeerId};

/// The most that are exposed to one peer, or kept of one, since each pins memory.
const MOST: usize = 256;

#[derive(Default)]
struct Peer {
    ours: HashMap<u64, Exposed>,
    /// The lengths and keys of its regions.
    theirs: HashMap<u64, (usize, AdapterKey)>,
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
    ) {
        if self.peers.get(peer).is_some_and(|state| state.ours.len() == MOST) {
            return;
        }
        // SAFETY: the promise is the same.
        let exposed = unsafe { module.expose(peer, memory) };
        if let Some(exposed) = exposed.filter(|exposed| exposed.key.len() <= LONGEST_KEY) {
            self.notices.push(peer, Notice::Exposed(region, memory.len(), exposed.key.clone()));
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

    pub fn keep_key(&mut self, peer: PeerId, region: RemoteKey, length: usize, key: AdapterKey) {
        let theirs = &mut self.peers.get_or_default(peer).theirs;
        if theirs.len() < MOST {
            theirs.insert(region.0, (length, key));
        }
    }

    /// The length of a region of the peer's, and the adapter's key for it.
    pub fn take_key(&mut self, peer: PeerId, region: RemoteKey) -> Option<(usize, AdapterKey)> {
        self.peers.get_mut(peer)?.theirs.remove(&region.0)
    }

    pub fn tell_consumed(&mut self, peer: PeerId, region: RemoteKey) {
        self.notices.push(peer, Notice::Consumed(region));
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
