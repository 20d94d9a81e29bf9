//! `sm`: shared memory between the processes of one host.

pub mod direct;
mod inbox;
mod listener;
mod liveness;
mod memory;
mod outlet;
mod peers;
mod pool;
mod record;
pub(crate) mod ring;
mod segment;
#[cfg(test)]
mod tests;

use crate::{
    Abilities, Address, Bytes, Card, Component, Environment, Fault, Header, Key, Limits, Module, Packed,
    Packer, PeerId, Process, Put, Reach, Sent, SharedMemory, Sink, Unavailable, choices, params,
};
use direct::Keys;
use inbox::Inbox;
use listener::{Contact, Listener};
use liveness::Liveness;
use outlet::{LARGEST_INLINE, Outlet};
use pool::Pool;
use segment::{HELPER_BELL, Segment};
use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use weftline_opal::fork::OwnerProcess;
use weftline_opal::{Diagnostics, Watch};

choices! {
    enum Mechanism {
        Cma = "cma" | "xpmem" | "knem",
        None = "none" | "emulated",
    }
}

params! {
    struct Params: "btl_sm" {
        /// Largest message sent without waiting for its receive. A receiver that keeps up may let its sender raise the
        /// limit to eight times this, but below 256k.
        eager_limit: Bytes = "32k", in 0..=1 << 20;
        /// With cma, large messages may be copied once, straight between the processes, where the kernel
        /// allows it. With none, they always pass through shared memory.
        single_copy_mechanism: Mechanism = "cma";
    }
}

inventory::submit! {
    // SAFETY: it keeps no buffer but those that are registered, and waits out a put before it gives one back.
    unsafe { Component::new("sm", Params::declare, |env| Ok(vec![Box::new(Sm::open(env)?)])).trusted() }
}

/// After a larger payload, the reader's own prefetching runs on into the next lines, and claiming them backfires.
const LARGEST_CLAIMED: usize = 2048;

/// What this worker has of one peer. Either half can come first.
#[derive(Default)]
struct Peer {
    outlet: Option<Outlet>,
    contact: Option<Contact>,
    /// The peer's inlet in the inbox.
    bell: Option<usize>,
    /// Set once the peer has been reported down or quiesced.
    gone: bool,
    /// Until when it counts as alive without being asked after.
    alive_until_ms: u64,
}

struct Sm {
    peers: Vec<Option<Box<Peer>>>,
    /// Those that have a contact and are not gone.
    known: Vec<PeerId>,
    liveness: Liveness,
    inbox: Inbox,
    pool: Pool,
    /// The part of the pool that the next message will likely use. Idle polls take its lines back from
    /// the cache of whoever read them last, which is half of the cost of sending.
    upcoming: Range<usize>,
    /// Whether a frame has been sent since the last poll.
    in_burst: bool,
    /// Where a payload is packed if it is not packed into the pool.
    bounce: Vec<u8>,
    keys: Keys,
    segment: Arc<Segment>,
    listener: Arc<Listener>,
    diagnostics: Diagnostics,
    /// Peers whose dial has to be tried again.
    undialled: Vec<PeerId>,
    /// Peers to report down, once what they sent has been delivered.
    failed: Vec<(PeerId, Fault)>,
    own: Option<Address>,
    params: Params,
    birth: OwnerProcess,
    _watch: Watch,
}

impl Sm {
    fn open(env: &Environment<'_>) -> Result<Self, Unavailable> {
        let params = Params::read(env.params)?;
        if params.single_copy_mechanism == Mechanism::Cma {
            direct::allow_peers();
        }
        let listener = Arc::new(Listener::open()?);
        Ok(Self {
            peers: Vec::new(),
            known: Vec::new(),
            liveness: Liveness::default(),
            inbox: Inbox::default(),
            pool: Pool::new(),
            upcoming: 0..0,
            in_burst: false,
            bounce: Vec::new(),
            keys: Keys::new(),
            segment: listener.segment.clone(),
            _watch: env.runtime.helper.watch(listener.clone())?,
            listener,
            diagnostics: env.runtime.diagnostics.clone(),
            undialled: Vec::new(),
            failed: Vec::new(),
            own: None,
            params,
            birth: OwnerProcess::here(),
        })
    }

    #[inline(always)]
    fn outlet(peers: &mut [Option<Box<Peer>>], peer: PeerId) -> Option<&mut Outlet> {
        peers.get_mut(peer.index())?.as_mut()?.outlet.as_mut()
    }

    /// The peer's process and segment, while its pid is sure to be its own.
    fn process(&mut self, peer: PeerId) -> Option<(Process, &Segment)> {
        if self.has_left(peer) || !self.was_alive(peer) {
            return None;
        }
        let inlet = self.inbox.get(self.peers.get(peer.index())?.as_ref()?.bell)?;
        Some((inlet.process?, &inlet.segment))
    }

    #[inline(never)]
    fn send_large(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let Some(outlet) = Self::outlet(&mut self.peers, peer) else { return Sent::Retry };
        let sent = outlet.send_pooled(header, payload, &mut self.pool, &self.segment);
        self.upcoming = if payload.len() <= LARGEST_CLAIMED {
            outlet.lease.upcoming(payload.len(), &self.pool)
        } else {
            0..0
        };
        self.after_send(peer, sent)
    }

    #[inline(never)]
    fn after_send(&mut self, peer: PeerId, sent: bool) -> Sent {
        let Some(Some(state)) = self.peers.get_mut(peer.index()) else { return Sent::Retry };
        let Some(outlet) = &mut state.outlet else { return Sent::Retry };
        if !sent {
            outlet.blocked = true;
            return Sent::Retry;
        }
        if let Some(bell) = outlet.is_alerted().then(|| outlet.take_alert()).flatten() {
            match (self.inbox.get(state.bell), &state.contact) {
                (Some(inlet), _) => inlet.ring_bell(bell, &self.listener),
                (None, Some(contact)) => self.listener.wake_all_rings(contact),
                (None, None) => {}
            }
        }
        Sent::Done
    }

    /// Only a few lines, since a frame that arrives meanwhile waits behind them.
    fn claim_upcoming(&mut self) {
        let end = self.upcoming.end.min(self.upcoming.start + 8 * 64);
        (self.upcoming.start..end).step_by(64).for_each(|line| self.segment.claim_pool_line(line));
        self.upcoming.start = end;
    }

    /// Has the next poll deal with `undialled` and `failed`.
    fn defer_to_next_poll(&self) {
        self.segment.ring(HELPER_BELL);
    }

    #[cold]
    fn answer_bells(&mut self, sink: &mut dyn Sink) {
        let mut has_deferred_work = false;
        for bell in self.segment.take_bells() {
            has_deferred_work |= bell == HELPER_BELL;
            self.inbox.start_polling(bell);
        }
        if has_deferred_work {
            self.do_deferred_work(sink);
        }
    }
}

impl Module for Sm {
    fn card(&self) -> Card {
        let mut card = Card::new("sm", Reach::Host);
        (card.latency_ns, card.overhead_ns, card.bandwidth_mbps) = (150, 20, 100_000);
        (card.exclusivity, card.abilities) = (65_535, Abilities::LOSSLESS);
        card.contact = postcard::to_stdvec(&self.listener.contact).unwrap_or_default();
        card
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.own = Some(own.clone());
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, card: &Card) {
        if let Ok(contact) = postcard::from_bytes(&card.contact) {
            self.learn_contact(peer, contact);
        }
        self.dial(peer);
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(ring::LARGEST, self.params.eager_limit.get())
    }

    /// Enough pieces that the reader copies one while the writer copies the next. Small ones copy slowly.
    fn piece(&mut self, peer: PeerId, length: usize) -> usize {
        let wanted = (length / 4).next_power_of_two().clamp(8 << 10, 32 << 10);
        let may_wait = |sm: &mut Self| {
            Self::outlet(&mut sm.peers, peer)
                .is_none_or(|outlet| outlet.make_room(wanted, &mut sm.pool) || outlet.holds_blocks())
        };
        if may_wait(self) {
            return wanted;
        }
        self.peers
            .iter_mut()
            .flatten()
            .filter_map(|peer| peer.outlet.as_mut())
            .for_each(|outlet| outlet.reclaim(&mut self.pool));
        // With the whole pool held by peers that don't read, the ring alone carries the message.
        if may_wait(self) { wanted } else { wanted.min(ring::LARGEST) }
    }

    fn has_room(&mut self, peer: PeerId, length: usize) -> bool {
        Self::outlet(&mut self.peers, peer).is_some_and(|outlet| outlet.has_room(length, &mut self.pool))
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        if payload.len() > LARGEST_INLINE {
            return self.send_large(peer, header, payload);
        }
        let Some(outlet) = Self::outlet(&mut self.peers, peer) else { return Sent::Retry };
        let sent = outlet.send_inline(header, payload);
        if std::mem::replace(&mut self.in_burst, true) {
            outlet.claim_ahead(payload.len());
        }
        if sent && !outlet.is_alerted() { Sent::Done } else { self.after_send(peer, sent) }
    }

    fn send_packed(&mut self, peer: PeerId, header: &Header, most: usize, pack: Packer<'_>) -> Packed {
        let Some(outlet) = Self::outlet(&mut self.peers, peer) else { return Packed::Retry };
        let length = outlet.send_packed(
            header,
            (most.min(pool::BLOCK), pack),
            &mut self.pool,
            (&self.segment, &mut self.bounce),
        );
        let _ = self.after_send(peer, length.is_some());
        length.map_or(Packed::Retry, Packed::Sent)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.in_burst = false;
        self.check_some_peers_if_due();
        let rung = self.segment.has_rung();
        if rung {
            self.answer_bells(sink);
        }
        match self.inbox.poll(sink, &self.listener) {
            Ok(true) => true,
            Ok(false) => {
                if !self.upcoming.is_empty() {
                    self.claim_upcoming();
                }
                rung
            }
            Err(peer) => {
                self.disconnect(peer);
                sink.down(
                    peer,
                    Fault::Peer(
                        "its shared-memory ring is corrupt; it may have written out of bounds".into(),
                    ),
                );
                true
            }
        }
    }

    fn watch(&mut self, words: &mut crate::Watched) -> bool {
        // The polls that would have counted towards this check are being left out.
        self.check_some_peers();
        self.upcoming.is_empty() && self.segment.watch_bells(words) && self.inbox.watch(words)
    }

    fn flush(&mut self) -> bool {
        self.peers.iter().flatten().filter_map(|peer| peer.outlet.as_ref()).all(Outlet::is_delivered)
    }

    fn arm(&mut self) -> bool {
        self.check_all_peers();
        self.segment.set_sleeping(true);
        let mut outlets = self.peers.iter_mut().flatten().filter_map(|peer| peer.outlet.as_mut());
        outlets.all(Outlet::arm) && self.inbox.arm() && !self.segment.has_rung()
    }

    fn disarm(&mut self) {
        self.segment.set_sleeping(false);
        self.listener.silence_doorbell();
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.listener.doorbell())
    }

    unsafe fn register(&mut self, peer: PeerId, buffer: *mut [u8]) -> Option<Key> {
        let allowed = self.params.single_copy_mechanism == Mechanism::Cma;
        allowed.then(|| self.keys.register(&self.segment, peer, buffer))?
    }

    unsafe fn allow_put(&mut self, key: &Key) {
        self.keys.allow_put(&self.segment, key);
    }

    fn revoke(&mut self, key: &Key) -> bool {
        self.keys.revoke(&self.segment, key)
    }

    fn deregister(&mut self, key: &Key) {
        self.take_key_back(key);
    }

    fn can_get(&mut self, peer: PeerId) -> bool {
        self.process(peer).is_some()
    }

    unsafe fn get(&mut self, peer: PeerId, key: &Key, offset: usize, into: *mut [u8]) -> bool {
        // SAFETY: the caller vouches for `into`.
        let copied = self
            .process(peer)
            .is_some_and(|(process, theirs)| unsafe { process.get(theirs, key, offset as u64, into) });
        copied && self.can_get(peer)
    }

    fn put(&mut self, peer: PeerId, key: &Key, from: &[u8]) -> Put {
        self.process(peer).map_or(Put::Refused, |(process, theirs)| process.put(theirs, key, from))
    }

    fn share(&mut self, peer: PeerId, file: BorrowedFd<'_>, key: u64) -> io::Result<()> {
        Listener::share(&self.peer(peer).contact.ok_or(io::ErrorKind::NotConnected)?, file, key)
    }

    fn attach(&mut self, key: u64) -> io::Result<SharedMemory> {
        self.listener.attach(key)
    }

    fn listen_for_wakeups(&mut self) -> io::Result<Option<OwnedFd>> {
        self.listener.listen_for_wakeups().map(Some)
    }

    fn wake_helper(&mut self, peer: PeerId) {
        if let Some(contact) = self.peer(peer).contact {
            self.listener.wake_helper(&contact);
        }
    }

    fn peer_process(&mut self, peer: PeerId) -> Option<Process> {
        self.process(peer).map(|(process, _)| process)
    }

    fn take_back(&mut self, peer: PeerId) -> Vec<(Header, Vec<u8>)> {
        let outlet = self.peer(peer).outlet.take();
        outlet.map(|outlet| outlet.take_back(&mut self.pool, &self.segment)).unwrap_or_default()
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.failed.retain(|(failed, _)| *failed != peer);
        self.disconnect(peer);
    }
}

impl Drop for Sm {
    fn drop(&mut self) {
        if self.birth.is_inherited() {
            return;
        }
        for index in 0..self.peers.len() {
            if self.peers[index].is_some() {
                self.take_keys_back(PeerId(index as u32));
            }
        }
        if !std::thread::panicking() {
            self.announce_closing();
        }
    }
}
