//! `self`: messages from a worker to itself.

use crate::{
    Abilities, Address, Card, Component, Fault, Header, Key, Limits, Module, PeerId, Reach, Sent, Sink,
};
use std::os::fd::BorrowedFd;

const FRAME: usize = 16 << 10;
const QUEUE: usize = 256 << 10;

inventory::submit! {
    // SAFETY: it keeps no buffer but those that are registered.
    unsafe { Component::new("self", |_| Ok(()), |_| Ok(vec![Box::new(Loopback::new()?)])).trusted() }
}

struct Loopback {
    me: Option<PeerId>,
    frames: Vec<(Header, usize)>,
    payloads: Vec<u8>,
    /// The registered buffers' addresses and lengths, by the serial number in their keys.
    registered: std::collections::HashMap<u64, (usize, usize)>,
    last_key: u64,
    /// Never readable: nothing can arrive while the worker sleeps.
    silence: rustix::fd::OwnedFd,
}

impl Loopback {
    fn new() -> std::io::Result<Self> {
        let silence = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC)?;
        Ok(Self {
            me: None,
            frames: Vec::new(),
            payloads: Vec::new(),
            registered: Default::default(),
            last_key: 0,
            silence,
        })
    }

    #[inline(never)]
    fn deliver(&mut self, sink: &mut dyn Sink) {
        let mut rest = &self.payloads[..];
        for (me, (header, length)) in std::iter::repeat(self.me).map_while(|me| me).zip(self.frames.drain(..))
        {
            let (payload, later) = rest.split_at(length);
            sink.frame(me, header, payload.into());
            rest = later;
        }
        self.payloads.clear();
    }
}

impl Module for Loopback {
    fn card(&self) -> Card {
        let mut card = Card::new("self", Reach::Worker);
        (card.latency_ns, card.overhead_ns, card.bandwidth_mbps) = (0, 20, 200_000);
        (card.exclusivity, card.abilities) = (65_536, Abilities::LOSSLESS);
        card
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, _: &Card) {
        self.me = Some(peer);
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(FRAME, 2 * FRAME)
    }

    fn send(&mut self, _: PeerId, header: &Header, payload: &[u8]) -> Sent {
        if self.payloads.len() + self.frames.len() * size_of::<Header>() > QUEUE {
            return Sent::Retry;
        }
        self.frames.push((*header, payload.len()));
        self.payloads.extend_from_slice(payload);
        Sent::Done
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let busy = !self.frames.is_empty();
        if busy {
            self.deliver(sink);
        }
        busy
    }

    fn watch(&mut self, _: &mut crate::Watched) -> bool {
        self.frames.is_empty()
    }

    fn arm(&mut self) -> bool {
        self.frames.is_empty()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(rustix::fd::AsFd::as_fd(&self.silence))
    }

    unsafe fn register(&mut self, _: PeerId, buffer: *mut [u8]) -> Option<Key> {
        self.last_key += 1;
        self.registered.insert(self.last_key, (buffer.cast::<u8>().expose_provenance(), buffer.len()));
        Some(Key([self.last_key, 0, 0]))
    }

    fn revoke(&mut self, key: &Key) -> bool {
        self.deregister(key);
        true
    }

    fn deregister(&mut self, key: &Key) {
        self.registered.remove(&key.0[0]);
    }

    fn can_get(&mut self, _: PeerId) -> bool {
        true
    }

    unsafe fn get(&mut self, _: PeerId, key: &Key, offset: usize, into: *mut [u8]) -> bool {
        match self.registered.get(&key.0[0]) {
            Some(&(start, length)) if offset <= length && into.len() <= length - offset => {
                // SAFETY: the source is still registered and the range lies in it; the caller vouches for `into`.
                unsafe {
                    std::ptr::with_exposed_provenance::<u8>(start + offset).copy_to(into.cast(), into.len())
                };
                true
            }
            _ => false,
        }
    }

    fn quiesce(&mut self, _: PeerId) {
        self.frames.clear();
        self.payloads.clear();
        self.registered.clear();
    }
}
