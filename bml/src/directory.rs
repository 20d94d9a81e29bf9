//! The peers that a worker knows. One that is never used costs only its address and its number.

use hashbrown::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use weftline_btl::{Address, PeerId};
use weftline_opal::WorkerId;

/// Gives each worker its number. The helper thread has a clone, for peers that call while the caller is away.
#[derive(Clone, Default)]
pub struct Numbers(Arc<Mutex<HashMap<WorkerId, PeerId>>>);

impl Numbers {
    pub fn of(&self, address: &Address) -> PeerId {
        let mut numbers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let next = PeerId(numbers.len() as u32);
        *numbers.entry(address.worker()).or_insert(next)
    }
}

#[derive(Default)]
pub struct Directory {
    pub numbers: Numbers,
    addresses: Vec<Option<Address>>,
}

impl Directory {
    /// A worker that is known already keeps its number and its address.
    pub fn add(&mut self, address: Address) -> PeerId {
        let peer = self.numbers.of(&address);
        if self.addresses.len() <= peer.index() {
            self.addresses.resize(peer.index() + 1, None);
        }
        self.addresses[peer.index()].get_or_insert(address);
        peer
    }

    pub fn address(&self, peer: PeerId) -> Option<&Address> {
        self.addresses.get(peer.index())?.as_ref()
    }
}
