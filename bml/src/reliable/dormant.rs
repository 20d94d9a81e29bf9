//! The peers whose connections have been closed as idle. Nothing tells of their death until they are called again.

use super::connection::MILLISECOND;
use std::collections::BTreeSet;
use weftline_btl::PeerId;

const PERIOD: u64 = 1000 * MILLISECOND;
const PEERS_OF_A_TURN: usize = 64;

#[derive(Default)]
pub struct Dormant {
    peers: BTreeSet<PeerId>,
    /// Where the next turn begins, and when.
    next: u32,
    due: u64,
}

impl Dormant {
    /// Says whether it is the first, so that a timer is needed.
    pub fn insert(&mut self, peer: PeerId) -> bool {
        self.peers.insert(peer) && self.peers.len() == 1
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.peers.remove(&peer);
    }

    pub fn is_due(&self, now: u64) -> bool {
        !self.peers.is_empty() && self.due <= now
    }

    pub fn next_tick(&self, now: u64) -> Option<u64> {
        (!self.peers.is_empty()).then_some(now + PERIOD)
    }

    /// The peers whose turn it is.
    pub fn take_turn(&mut self, now: u64) -> Vec<PeerId> {
        if !self.is_due(now) {
            return Vec::new();
        }
        let (later, earlier) = (self.peers.range(PeerId(self.next)..), self.peers.range(..PeerId(self.next)));
        let turn: Vec<_> = later.chain(earlier).take(PEERS_OF_A_TURN).copied().collect();
        self.next = turn.last().map_or(0, |peer| peer.0 + 1);
        self.due = now + PERIOD;
        turn
    }
}
