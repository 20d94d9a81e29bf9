//! A transport's links, by worker and by peer.

use crate::PeerId;
use crate::WorkerId;
use std::collections::HashMap;

/// A link is known by its index. It exists from the first contact, which may come before its peer has a number.
#[derive(Default)]
pub struct Table<L> {
    links: Vec<L>,
    by_peer: Vec<u32>,
    by_worker: HashMap<WorkerId, usize>,
}

impl<L: Default> Table<L> {
    /// The worker's link, which is made if need be.
    pub fn of_worker(&mut self, worker: WorkerId) -> usize {
        *self.by_worker.entry(worker).or_insert_with(|| {
            self.links.push(L::default());
            self.links.len() - 1
        })
    }

    /// The peer's link.
    #[inline]
    pub fn of_peer(&self, peer: PeerId) -> Option<usize> {
        self.by_peer.get(peer.index()).filter(|&&index| index != u32::MAX).map(|&index| index as usize)
    }

    /// Gives a link's peer its number.
    pub fn assign(&mut self, index: usize, peer: PeerId) {
        if self.by_peer.len() <= peer.index() {
            self.by_peer.resize(peer.index() + 1, u32::MAX);
        }
        self.by_peer[peer.index()] = index as u32;
    }
}

impl<L> std::ops::Deref for Table<L> {
    type Target = [L];

    #[inline]
    fn deref(&self) -> &[L] {
        &self.links
    }
}

impl<L> std::ops::DerefMut for Table<L> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [L] {
        &mut self.links
    }
}
