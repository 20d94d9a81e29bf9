//! The registered regions, and what still touches each.

use super::types::{Access, Completion, Memory, RemoteKey};
use crate::slots::Slots;
use std::collections::VecDeque;
use weftline_btl::PeerId;

pub struct Region {
    pub memory: Memory,
    pub access: Access,
    peer: PeerId,
    token: u64,
    /// The replies and frames that read or write it. It goes back to its owner only when there is none.
    uses: usize,
    pub is_released: bool,
}

#[derive(Default)]
pub struct Regions(Slots<Region>);

impl Regions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn register(&mut self, peer: PeerId, memory: Memory, access: Access, token: u64) -> RemoteKey {
        RemoteKey(self.0.insert(Region { memory, access, peer, token, uses: 0, is_released: false }))
    }

    /// False if the region is still in use, and so ends in a completion.
    pub fn release(&mut self, key: RemoteKey) -> bool {
        match self.0.get(key.0) {
            Some(region) if region.uses > 0 => {
                region.is_released = true;
                false
            }
            _ => {
                self.0.remove(key.0);
                true
            }
        }
    }

    /// The region, if this peer may still begin something on it.
    pub fn open_to(&mut self, peer: PeerId, key: RemoteKey) -> Option<&mut Region> {
        self.0.get(key.0).filter(|region| region.peer == peer && !region.is_released)
    }

    /// The peer has read a region that was for one get.
    pub fn consume(&mut self, peer: PeerId, key: RemoteKey, completions: &mut VecDeque<Completion>) {
        let Some(region) = self.open_to(peer, key) else { return };
        region.is_released = true;
        self.begin_use(key);
        self.end_use(key, completions);
    }

    pub fn begin_use(&mut self, key: RemoteKey) {
        if let Some(region) = self.0.get(key.0) {
            region.uses += 1;
        }
    }

    pub fn end_use(&mut self, key: RemoteKey, completions: &mut VecDeque<Completion>) {
        let Some(region) = self.0.get(key.0) else { return };
        region.uses = region.uses.saturating_sub(1);
        if region.is_released && region.uses == 0 {
            completions.push_back(Completion::Released(region.token));
            self.0.remove(key.0);
        }
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.0.retain(|region| region.peer != peer);
    }
}
