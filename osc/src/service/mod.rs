//! The target's side: a worker's windows, as the batches of its peers reach them.
//!
//! One mutex is held for each whole batch, which makes its commands atomic whichever thread serves it.

mod attached;
mod exposure;

pub use attached::Attached;
pub use exposure::{Exposure, Reach};

use crate::wire::{self, Ask, Verdict};
use hashbrown::HashMap;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use weftline_bml::{Call, Label, Registrar, Service};
use weftline_btl::PeerId;
use weftline_pml::OTHER_TOKEN;

#[derive(Default)]
pub struct Exposures {
    by_window: Mutex<HashMap<u64, Exposure>>,
    /// How many of them have calls coming over a network.
    remote: AtomicUsize,
}

/// The peer whose region was registered with this token.
pub fn peer_of_region(token: u64) -> PeerId {
    PeerId(token as u32)
}

impl Exposures {
    pub fn open(&self, window: u64, exposure: Exposure) {
        self.by_window.lock().insert(window, exposure);
    }

    /// Calls for it can come over a network.
    pub fn mark_remote(&self, window: u64) {
        if let Some(exposure) = self.by_window.lock().get_mut(&window).filter(|exposure| !exposure.is_remote)
        {
            exposure.is_remote = true;
            self.remote.fetch_add(1, Relaxed);
        }
    }

    /// From now on no batch reaches it. Its regions are the caller's to release.
    pub fn close(&self, window: u64) -> Option<Exposure> {
        let exposure = self.by_window.lock().remove(&window)?;
        self.remote.fetch_sub(exposure.is_remote.into(), Relaxed);
        exposure.control.close();
        Some(exposure)
    }

    /// `None` unless the window is dynamic.
    pub fn with_attached<T>(&self, window: u64, action: impl FnOnce(&mut Attached) -> T) -> Option<T> {
        match &mut self.by_window.lock().get_mut(&window)?.reach {
            Reach::Attached(attached) => Some(action(attached)),
            Reach::Fixed(_) => None,
        }
    }

    /// Whether somebody waits for a lock that the peer holds here.
    pub fn awaits(&self, peer: PeerId) -> bool {
        let is_in_the_way = |exposure: &Exposure| {
            rank_of(peer, exposure).is_some_and(|rank| exposure.control.is_in_the_way(rank))
        };
        self.by_window.lock().values().any(is_in_the_way)
    }

    /// Takes a lost peer's locks from it.
    pub fn evict(&self, peer: PeerId) {
        for exposure in self.by_window.lock().values_mut() {
            exposure.regions.remove(&peer);
            if let Some(rank) = rank_of(peer, exposure) {
                exposure.control.evict(rank);
            }
        }
    }
}

fn rank_of(peer: PeerId, exposure: &Exposure) -> Option<usize> {
    exposure.peers.iter().position(|&member| member == peer)
}

impl Service for Exposures {
    fn serve(&self, call: Call<'_>, answer: &mut Vec<u8>, registrar: &mut Registrar<'_>) -> Label {
        let (window, rank, ask) = (call.label.key, wire::rank(call.label), Ask::decode(call.label));
        let mut by_window = self.by_window.lock();
        let exposure =
            by_window.get_mut(&window).filter(|exposure| exposure.peers.get(rank) == Some(&call.peer));
        let verdict = exposure.map_or(Verdict::Stale, |exposure| {
            if ask.wants_region {
                let Reach::Fixed(memory) = exposure.reach else { return Verdict::Stale };
                // SAFETY: the window releases its regions before its memory goes back.
                let register = || unsafe { registrar.register(memory, OTHER_TOKEN | u64::from(call.peer.0)) };
                answer.extend(exposure.regions.entry(call.peer).or_insert_with(register).0.to_ne_bytes());
            }
            exposure.serve(rank, ask, call.payload, answer)
        });
        verdict.encode(call.label, call.is_away)
    }

    fn is_active(&self) -> bool {
        self.remote.load(Relaxed) > 0
    }
}
