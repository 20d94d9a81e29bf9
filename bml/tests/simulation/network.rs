//! A network in memory, which delays and refuses frames as a seed tells it to.

use fastrand::Rng;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use weftline_btl::{
    Abilities, Address, Card, Fault, Flow, Header, Key, Limits, Module, PeerId, Put, Reach, Sent, Sink,
};

/// The frames on their way from one rank to another.
type Wire = VecDeque<(Header, Vec<u8>)>;

#[derive(Default)]
pub struct Network {
    pub rng: Rng,
    pub clock: Arc<AtomicU64>,
    /// By the two ranks and the rail.
    pub cables: HashMap<(u32, u32, u32), crate::cables::Cable>,
    pub addresses: Vec<Address>,
    pub dead: Vec<u32>,
    /// Whether a cable that is cut answers a call as a firewall would.
    pub refuses_calls: bool,
    /// Whether cables can read the memory at their other end.
    pub has_adapters: bool,
    pub registrations: Vec<crate::cables::Registration>,
    /// What cables have read in that way, and what they have carried in posted frames.
    pub bytes_read: usize,
    pub bytes_posted: usize,
    pub wires: HashMap<(u32, u32), Wire>,
    /// Each registered buffer's address, and whether a put has used it.
    keys: HashMap<u64, (usize, bool)>,
    last_key: u64,
}

impl Network {
    pub fn now(&self) -> u64 {
        self.clock.load(Relaxed)
    }
}

pub type Shared = Arc<Mutex<Network>>;

/// Every engine adds the ranks in order, so a peer's number is its rank.
pub struct Port {
    pub network: Shared,
    pub rank: u32,
    /// With card 0 it reaches only its own rank, and with card 1 the others.
    pub card: usize,
    pub direct: bool,
    pub connected: Vec<u32>,
}

impl Port {
    pub fn cards() -> Vec<Card> {
        let card = |reach| {
            let mut card = Card::new("memory", reach);
            card.abilities = Abilities::LOSSLESS;
            card
        };
        let mut cards = vec![card(Reach::Worker), card(Reach::Host)];
        cards[0].component = "own".into();
        cards
    }
}

impl Module for Port {
    fn card(&self) -> Card {
        Self::cards().remove(self.card)
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, _: &Card) {
        self.connected.push(peer.0);
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(Limits::LEAST_FRAME, 2000)
    }

    fn piece(&mut self, _: PeerId, length: usize) -> usize {
        self.network.lock().unwrap().rng.usize(Limits::LEAST_FRAME..=Limits::LEAST_FRAME.max(length / 2))
    }

    fn has_room(&mut self, _: PeerId, _: usize) -> bool {
        self.network.lock().unwrap().rng.u8(..4) > 0
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let network = &mut *self.network.lock().unwrap();
        let wire = network.wires.entry((self.rank, peer.0)).or_default();
        if wire.len() >= network.rng.usize(1..12) {
            return Sent::Retry;
        }
        wire.push_back((*header, payload.into()));
        Sent::Done
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let network = &mut *self.network.lock().unwrap();
        let from = network.rng.u32(..network.addresses.len() as u32);
        if (from == self.rank) != (self.card == 0) {
            return false;
        }
        let wire = network.wires.entry((from, self.rank)).or_default();
        if wire.is_empty() {
            if network.dead.contains(&from) && self.connected.contains(&from) {
                sink.down(PeerId(from), Fault::Peer("it was killed".into()));
            }
            return false;
        }
        let Some(peer) = sink.introduced(network.addresses[from as usize].as_bytes()) else { return false };
        for (header, payload) in std::iter::from_fn(|| wire.pop_front()).take(network.rng.usize(1..6)) {
            if sink.frame(peer, header, payload[..].into()) == Flow::Pause {
                break;
            }
        }
        true
    }

    unsafe fn register(&mut self, _: PeerId, buffer: *mut [u8]) -> Option<Key> {
        let network = &mut *self.network.lock().unwrap();
        (self.direct && network.rng.u8(..8) > 0).then(|| {
            network.last_key += 1;
            network.keys.insert(network.last_key, (buffer.cast::<u8>().expose_provenance(), false));
            Key([network.last_key, buffer.len() as u64, 0])
        })
    }

    fn revoke(&mut self, key: &Key) -> bool {
        // A sender is sometimes left its half, as if it had just begun.
        let network = &mut *self.network.lock().unwrap();
        !network.keys[&key.0[0]].1 && network.rng.bool() && network.keys.remove(&key.0[0]).is_some()
    }

    fn deregister(&mut self, key: &Key) {
        self.network.lock().unwrap().keys.remove(&key.0[0]);
    }

    fn can_get(&mut self, _: PeerId) -> bool {
        self.direct
    }

    unsafe fn get(&mut self, _: PeerId, key: &Key, offset: usize, into: *mut [u8]) -> bool {
        let network = &mut *self.network.lock().unwrap();
        let source = network
            .keys
            .get(&key.0[0])
            .filter(|_| offset + into.len() <= key.0[1] as usize && network.rng.u8(..8) > 0);
        // SAFETY: the source is registered, and the caller vouches for `into`.
        unsafe {
            match source {
                Some(&(start, _)) => {
                    std::ptr::with_exposed_provenance::<u8>(start + offset).copy_to(into.cast(), into.len())
                }
                None => into.cast::<u8>().write_bytes(0xBD, into.len()),
            }
        }
        source.is_some()
    }

    fn put(&mut self, _: PeerId, key: &Key, from: &[u8]) -> Put {
        let network = &mut *self.network.lock().unwrap();
        let Some((start, used)) = network.keys.get_mut(&key.0[0]) else { return Put::Revoked };
        *used = true;
        if from.len() > key.0[1] as usize || network.rng.u8(..8) == 0 {
            return Put::Refused;
        }
        // SAFETY: the destination is registered, and long enough.
        unsafe { from.as_ptr().copy_to(std::ptr::with_exposed_provenance_mut(*start), from.len()) };
        Put::Done
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.connected.retain(|&rank| rank != peer.0);
    }
}
