//! A queue for each peer, and the list of those that are not empty.

use crate::PeerMap;
use std::collections::VecDeque;
use weftline_btl::PeerId;

struct Queue<T> {
    items: VecDeque<T>,
    is_listed: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), is_listed: false }
    }
}

/// What waits to be sent, by peer. Visiting it costs nothing for a peer that has nothing.
pub struct PeerQueues<T> {
    queues: PeerMap<Queue<T>>,
    pending: Vec<PeerId>,
}

impl<T> Default for PeerQueues<T> {
    fn default() -> Self {
        Self { queues: PeerMap::default(), pending: Vec::new() }
    }
}

impl<T> PeerQueues<T> {
    /// Whether nothing waits for any peer.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// How many items wait for one peer.
    pub fn len_of(&self, peer: PeerId) -> usize {
        self.queues.get(peer).map_or(0, |queue| queue.items.len())
    }

    /// Adds an item behind the peer's others.
    pub fn push(&mut self, peer: PeerId, item: T) {
        let queue = self.queues.get_or_default(peer);
        queue.items.push_back(item);
        if !queue.is_listed {
            queue.is_listed = true;
            self.pending.push(peer);
        }
    }

    /// Every item that waits.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.pending.iter().filter_map(|&peer| self.queues.get(peer)).flat_map(|queue| &queue.items)
    }

    /// Lends each queue that has items to `take`, which removes those that it can send.
    pub fn visit(&mut self, mut take: impl FnMut(PeerId, &mut VecDeque<T>)) {
        self.pending.retain(|&peer| {
            let Some(queue) = self.queues.get_mut(peer) else { return false };
            take(peer, &mut queue.items);
            queue.is_listed = !queue.items.is_empty();
            queue.is_listed
        });
    }

    /// Drops a peer's items.
    pub fn remove(&mut self, peer: PeerId) {
        self.queues.remove(peer);
        self.pending.retain(|&listed| listed != peer);
    }
}
