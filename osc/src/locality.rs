//! Which peers this worker can share memory with, as their addresses tell.

use weftline_bml::Bml;
use weftline_btl::{PeerId, Reach};
use weftline_opal::Host;

/// It reads each peer's address once.
#[derive(Default)]
pub struct Locality(Vec<Option<bool>>);

/// A worker's host, if one of its modules shares memory there.
fn shared_host(bml: &Bml, worker: PeerId) -> Option<Host> {
    let profile = bml.address(worker)?.profile();
    profile.cards.iter().any(|card| card.reach == Reach::Host).then_some(profile.host)
}

impl Locality {
    pub fn shares_memory(&mut self, bml: &Bml, own: PeerId, peer: PeerId) -> bool {
        if bml.address(peer).is_none() {
            return false;
        }
        if self.0.len() <= peer.index() {
            self.0.resize(peer.index() + 1, None);
        }
        let compare = || {
            shared_host(bml, own).zip(shared_host(bml, peer)).is_some_and(|(ours, theirs)| ours.is(&theirs))
        };
        *self.0[peer.index()].get_or_insert_with(compare)
    }
}
