//! The peers that a worker knows. One that is never used costs only its address and its number.

use hashbrown::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use weftline_btl::{Address, PeerId, Reach};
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
    /// By peer, once it has been asked for.
    shared_hosts: Vec<Option<Option<u32>>>,
    host_numbers: HashMap<(u128, u64), u32>,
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

    pub fn find(&self, worker: WorkerId) -> Option<PeerId> {
        let peer = *self.numbers.0.lock().unwrap_or_else(PoisonError::into_inner).get(&worker)?;
        self.address(peer).map(|_| peer)
    }

    /// It reads each peer's address once.
    pub fn shared_host(&mut self, peer: PeerId) -> Option<u32> {
        let address = self.addresses.get(peer.index())?.as_ref()?;
        if self.shared_hosts.len() <= peer.index() {
            self.shared_hosts.resize(peer.index() + 1, None);
        }
        *self.shared_hosts[peer.index()].get_or_insert_with(|| {
            let (profile, next) = (address.profile(), self.host_numbers.len() as u32);
            let shares_memory = profile.cards.iter().any(|card| card.reach == Reach::Host);
            shares_memory
                .then(|| *self.host_numbers.entry((profile.host.boot, profile.host.network)).or_insert(next))
        })
    }

    pub fn address(&self, peer: PeerId) -> Option<&Address> {
        self.addresses.get(peer.index())?.as_ref()
    }
}
