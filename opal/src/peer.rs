//! How modules name their peers, keep track of them, and say that they have lost one.

use crate::{WorkerId, limits};
use std::collections::HashMap;

/// A worker's number for one of its peers. Numbers are dense and never reused, so they can index a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct PeerId(pub u32);

impl PeerId {
    /// The number as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Why a rail no longer reaches a peer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The peer closed its worker in good order.
    #[error("it has finished")]
    Closed,
    /// Nobody listens at the peer's address, and nothing tells whether it finished or died.
    #[error("{0}")]
    Missed(String),
    /// The peer is gone, or cannot be trusted. No other rail will do better.
    #[error("{0}")]
    Peer(String),
    /// This way to the peer failed.
    #[error("{0}")]
    Rail(String),
    /// The peer's end closed the connection, as it does when its process ends. Otherwise it is like `Rail`.
    #[doc(hidden)]
    #[error("{0}")]
    Hangup(String),
    /// A lossless rail cannot be set up toward the peer, which has read nothing from it. The other direction goes on.
    #[doc(hidden)]
    #[error("{0}")]
    CannotSend(Box<Fault>),
    /// The same from the peer.
    #[doc(hidden)]
    #[error("{0}")]
    CannotReceive(Box<Fault>),
    /// This process has reached a resource limit, which the text names. Nothing is wrong with the peer.
    #[error("{0}")]
    Limit(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        let error = limits::name(error);
        if limits::is_limit(&error) { Self::Limit(error.to_string()) } else { Self::Rail(error.to_string()) }
    }
}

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
