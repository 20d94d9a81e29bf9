//! Rails that are cut, delayed and restored as a seed tells them to.

use crate::network::Shared;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use weftline_btl::{
    Address, Card, Exposed, Fault, Header, Limits, Module, PeerId, Placement, Reach, Read, Sent, Sink,
};

pub const RAILS: u32 = 3;

enum Cargo {
    Copy(Vec<u8>),
    /// An address, a length and a token. It is read only when it arrives.
    Posted(usize, usize, u64),
}

/// One rail between two ranks.
#[derive(Default)]
pub struct Cable {
    /// Counts its connections.
    generation: u32,
    broken_until: u64,
    has_caller: bool,
    /// By the sender's end.
    frames: [VecDeque<(Header, Cargo)>; 2],
    finished: [Vec<u64>; 2],
}

impl Cable {
    pub fn cut(&mut self, until: u64) {
        *self = Self {
            generation: self.generation + 1,
            broken_until: until.max(self.broken_until),
            ..Self::default()
        };
    }
}

/// One end of a connection, which learns of a cut only some time later.
#[derive(Default)]
struct Plug {
    generation: Option<u32>,
    placing: Option<(Header, Vec<u8>, Placement)>,
    /// Each has a key's number, an offset, a buffer and a token.
    reads: VecDeque<(usize, usize, Placement, u64)>,
}

/// The address and length of memory that adapters may read, for as long as it is registered.
pub type Registration = Weak<(usize, usize)>;

pub struct Socket {
    network: Shared,
    rank: u32,
    rail: u32,
    plugs: BTreeMap<u32, Plug>,
}

impl Socket {
    pub fn new(network: &Shared, rank: u32, rail: u32) -> Self {
        Self { network: network.clone(), rank, rail, plugs: BTreeMap::new() }
    }

    /// The faster a rail is for large messages, the slower for small ones, so all are in use.
    pub fn card_of(rail: u32) -> Card {
        let mut card = Card::new(&rail.to_string(), Reach::Fabric(rail.to_string()));
        (card.component, card.latency_ns, card.bandwidth_mbps) =
            ("cable".into(), 1000 << rail, 1000 << (2 * rail));
        card
    }

    fn key(&self, peer: u32) -> (u32, u32, u32) {
        (self.rank.min(peer), self.rank.max(peer), self.rail)
    }

    fn offer(&mut self, peer: PeerId, header: &Header, cargo: Cargo, sent: Sent) -> Sent {
        let network = &mut *self.network.lock().unwrap();
        let Some(generation) = self.plugs.get(&peer.0).and_then(|plug| plug.generation) else {
            return Sent::Retry;
        };
        let cable = network.cables.entry(self.key(peer.0)).or_default();
        let frames = &mut cable.frames[usize::from(self.rank < peer.0)];
        if frames.len() >= network.rng.usize(1..12) {
            return Sent::Retry;
        }
        frames.extend((generation == cable.generation).then_some((*header, cargo)));
        sent
    }
}

impl Module for Socket {
    fn card(&self) -> Card {
        Self::card_of(self.rail)
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, _: &Card) {
        let network = &mut *self.network.lock().unwrap();
        let (now, cable) = (network.now(), network.cables.entry(self.key(peer.0)).or_default());
        let generation = (cable.broken_until <= now).then_some(cable.generation);
        cable.has_caller |= generation.is_some();
        self.plugs.entry(peer.0).or_insert(Plug { generation, ..Plug::default() });
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(Limits::LEAST_FRAME << self.rail, 2000).with_bulk(16_000)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.offer(peer, header, Cargo::Copy(payload.into()), Sent::Done)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        self.offer(
            peer,
            header,
            Cargo::Posted(payload.as_ptr().expose_provenance(), payload.len(), token),
            Sent::Posted,
        )
    }

    unsafe fn expose(&mut self, _: PeerId, memory: *const [u8]) -> Option<Exposed> {
        let network = &mut *self.network.lock().unwrap();
        if !network.has_adapters || network.rng.u8(..16) == 0 {
            return None;
        }
        let registration = Arc::new((memory.expose_provenance(), memory.len()));
        let key = network.registrations.len().to_ne_bytes()[..].into();
        network.registrations.push(Arc::downgrade(&registration));
        Some(Exposed { key, registrations: [registration as _].into_iter().collect() })
    }

    unsafe fn read(&mut self, peer: PeerId, key: &[u8], offset: usize, into: *mut [u8], token: u64) -> Read {
        let rng = &mut self.network.lock().unwrap().rng;
        let Some(plug) = self.plugs.get_mut(&peer.0).filter(|plug| plug.reads.len() < rng.usize(1..4)) else {
            return Read::Retry;
        };
        if rng.u8(..32) == 0 {
            return Read::Refused;
        }
        // SAFETY: the buffer is ours until we report the read or the peer.
        let into = unsafe { Placement::of(into) };
        plug.reads.push_back((usize::from_ne_bytes(key.try_into().unwrap()), offset, into, token));
        Read::Begun
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let network = &mut *self.network.lock().unwrap();
        let from = network.rng.u32(..network.addresses.len() as u32);
        let (peer, own, rng) = (PeerId(from), usize::from(self.rank < from), &mut network.rng);
        let Some(cable) = network.cables.get_mut(&self.key(from)) else { return false };
        if cable.has_caller
            && !self.plugs.contains_key(&from)
            && sink.introduced(network.addresses[from as usize].as_bytes()).is_some()
        {
            self.plugs.insert(from, Plug { generation: Some(cable.generation), ..Plug::default() });
        }
        let Some(plug) = self.plugs.get_mut(&from) else { return false };
        if let Some((header, bytes, place)) = &plug.placing {
            // SAFETY: the place is ours until we report it or the peer. It is written again and again until then.
            unsafe { bytes.as_ptr().copy_to(place.as_ptr(), bytes.len()) };
            if plug.generation == Some(cable.generation) {
                sink.placed(peer, *header, bytes.len());
                plug.placing = None;
            }
        }
        if let Some(&(key, offset, into, token)) = plug.reads.front() {
            let length = into.length().unwrap();
            let source =
                network.registrations[key].upgrade().filter(|_| plug.generation == Some(cable.generation));
            // SAFETY: the buffer is ours, and the source is registered. A read on a cut cable leaves rubbish.
            unsafe { into.as_ptr().write_bytes(0xBD, length) };
            if let Some(&(start, exposed)) = source.as_deref().filter(|_| rng.bool()) {
                assert!(offset + length <= exposed);
                // SAFETY: as above.
                unsafe {
                    std::ptr::with_exposed_provenance::<u8>(start + offset).copy_to(into.as_ptr(), length)
                };
                plug.reads.pop_front();
                network.bytes_read += length;
                sink.read_ended(peer, token, true);
            }
        }
        if plug.generation != Some(cable.generation) {
            if rng.u8(..8) == 0 {
                let was_connected = plug.generation.is_some();
                self.plugs.remove(&from);
                let is_refused = network.refuses_calls && !was_connected;
                sink.down(
                    peer,
                    if is_refused {
                        Fault::Missed("refused".into())
                    } else {
                        Fault::Rail("it was cut".into())
                    },
                );
            }
            return true;
        }
        cable.finished[own].drain(..).for_each(|token| sink.finished(peer, token));
        for _ in 0..rng.usize(..6) {
            let Some((header, cargo)) = cable.frames[1 - own].pop_front() else { break };
            let bytes = match cargo {
                Cargo::Copy(bytes) => bytes,
                Cargo::Posted(start, length, token) => {
                    cable.finished[1 - own].push(token);
                    network.bytes_posted += length;
                    // SAFETY: its sender keeps it until it hears that token or of a cut, which empties the cable.
                    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start), length) }
                        .into()
                }
            };
            if let Some(place) =
                (bytes.len() > 1000 && rng.bool()).then(|| sink.place(peer, header, bytes.len())).flatten()
            {
                plug.placing = Some((header, bytes, place));
                break;
            }
            sink.frame(peer, header, bytes[..].into());
        }
        true
    }

    fn quiesce(&mut self, peer: PeerId) {
        let network = &mut *self.network.lock().unwrap();
        let cable = network.cables.entry(self.key(peer.0)).or_default();
        if self.plugs.remove(&peer.0).is_some_and(|plug| plug.generation == Some(cable.generation)) {
            cable.cut(0);
        }
    }
}
