//! One reliable connection: its credits, and its requests from posting to completion.

use super::adapter::Adapter;
use crate::Fault;
use crate::rdma::{Channel, Exchange, Remote, Wire};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use weftline_common_verbs::Region;
use weftline_common_verbs::queues::{BATCH, Operation, QueuePair, Span, Work};
use weftline_opal::memory::{self, Access};
use zerocopy::IntoBytes;

pub const DEPTH: usize = 64;
/// Set in the ids of requests on send queues, below which they count.
pub const REQUEST: u64 = 1 << 63;
/// Inline sends need no completion but to free their places in the queue.
const SIGNAL_EVERY: u8 = 8;
/// From this many messages with no poll between, the rest are chained, to share the doorbell.
const BURST: u8 = 2;

/// What the end of a request frees or finishes.
#[derive(Clone, Copy)]
enum Held {
    Nothing,
    Buffer(u32),
    Read(u32),
}

pub struct Queue {
    pub pair: QueuePair,
    /// The messages that the peer has room for. The last is kept for returning credits, or both ends could starve.
    pub credits: u16,
    /// The peer's messages whose buffers are free again, and that it has not been told of.
    pub owed: u16,
    window: u16,
    /// One for each request that has not been seen to end. Those of `chain` are the last.
    held: VecDeque<Held>,
    ended: u64,
    chain: Vec<Work>,
    unsignalled: u8,
    pub burst: u8,
    /// Whether a message has been refused, and nothing has ended or arrived since.
    pub is_full: bool,
    pub fault: Option<Fault>,
}

impl Queue {
    pub fn new(pair: QueuePair, window: u16) -> Self {
        let (held, chain) = (VecDeque::with_capacity(DEPTH), Vec::with_capacity(BATCH));
        Self {
            pair,
            credits: 0,
            owed: 0,
            window,
            held,
            ended: 0,
            chain,
            unsignalled: 0,
            burst: 0,
            is_full: false,
            fault: None,
        }
    }

    pub fn is_drained(&self) -> bool {
        self.held.is_empty()
    }

    pub fn owes_credits(&self) -> bool {
        self.owed >= self.window / 2
    }

    pub fn has_work(&self) -> bool {
        !self.chain.is_empty() || self.is_full || self.owes_credits()
    }

    /// The requests up to this one have ended.
    pub fn complete(&mut self, id: u64, adapter: &mut Adapter, exchange: &mut Exchange<Region>) {
        let count = ((id & !REQUEST).saturating_sub(self.ended) as usize).min(self.held.len());
        (self.ended, adapter.room, self.is_full) = (self.ended + count as u64, adapter.room + count, false);
        for held in self.held.drain(..count) {
            match held {
                Held::Nothing => {}
                Held::Buffer(slot) => adapter.free.push(slot),
                Held::Read(id) => exchange.read_finished(id),
            }
        }
    }

    /// Destroys the pair, and only then frees what it held.
    pub fn close(self, adapter: &mut Adapter) {
        drop(self.pair);
        adapter.room += self.held.len();
        adapter.free.extend(
            self.held.iter().filter_map(|held| if let Held::Buffer(slot) = held { Some(slot) } else { None }),
        );
    }
}

/// A connection with its adapter.
pub struct Sender<'a>(pub &'a mut Queue, pub &'a mut Adapter);

impl Sender<'_> {
    fn has_room(&self) -> bool {
        self.0.held.len() + 2 < DEPTH && self.1.has_room_for_data()
    }

    fn add(&mut self, operation: Operation, span: Span, held: Held) {
        let queue = &mut *self.0;
        queue.held.push_back(held);
        queue.chain.push(Work {
            operation,
            span,
            id: REQUEST | (queue.ended + queue.held.len() as u64),
            signal: false,
        });
        (queue.burst, self.1.room) = (queue.burst.saturating_add(1), self.1.room - 1);
        if queue.burst <= BURST || queue.chain.len() == BATCH {
            self.ring();
        }
    }

    /// Posts the chain. Only its last request can be signalled, which stands for all before it.
    pub fn ring(&mut self) {
        let Self(queue, adapter) = self;
        let (first, mut signal) = (queue.held.len() - queue.chain.len(), false);
        for (held, work) in queue.held.range_mut(first..).zip(&queue.chain) {
            match *held {
                // It is copied during the call, and nothing takes a buffer meanwhile.
                Held::Buffer(slot) if work.span.length <= queue.pair.inline => {
                    adapter.free.push(slot);
                    *held = Held::Nothing;
                }
                _ => signal = true,
            }
        }
        queue.unsignalled += queue.chain.len() as u8;
        let Some(last) = queue.chain.last_mut() else { return };
        if signal || queue.unsignalled >= SIGNAL_EVERY || !adapter.allows_unsignalled() {
            (last.signal, queue.unsignalled) = (true, 0);
        }
        // SAFETY: `held` keeps each buffer, and the exchange each read's memory, until `complete` or `close`.
        if let Err(error) = unsafe { queue.pair.post(&queue.chain, None) } {
            queue.fault.get_or_insert(error.into());
        }
        queue.chain.clear();
    }

    /// Has the peer's adapter answer, unless a completion is on its way.
    pub fn probe(&mut self) {
        self.ring();
        if (self.0.unsignalled > 0 || self.0.held.is_empty()) && self.0.held.len() < DEPTH && self.1.room > 0
        {
            self.add(Operation::Probe, Span::default(), Held::Nothing);
            self.ring();
        }
    }

    pub fn return_credits(&mut self) {
        if self.0.owes_credits() && self.0.credits > 0 && self.0.held.len() + 1 < DEPTH && self.1.room > 0 {
            self.write(Wire::default(), &[]);
        }
    }

    #[inline]
    fn write(&mut self, mut wire: Wire, payload: &[u8]) -> bool {
        let Some(slot) = self.1.free.pop() else { return false };
        (wire.credits, self.0.credits) = (std::mem::take(&mut self.0.owed), self.0.credits - 1);
        // SAFETY: the slot was free.
        let length = unsafe { self.1.buffers.slots.fill(slot as usize, [wire.as_bytes(), payload]) };
        self.add(Operation::Send, self.1.buffers.span(slot as usize, length), Held::Buffer(slot));
        true
    }
}

impl Channel for Sender<'_> {
    type Region = Region;

    #[inline]
    fn emit(&mut self, wire: Wire, payload: &[u8]) -> bool {
        let sent = self.0.credits > 1 && self.has_room() && self.write(wire, payload);
        self.0.is_full = !sent;
        sent
    }

    fn register(&mut self, memory: *const [u8], access: Access) -> io::Result<(Arc<Region>, Remote)> {
        let Adapter { cache, device, .. } = self.1;
        let region = cache.get(memory, access, |pages| device.register(pages, Some(access)))?;
        let remote = Remote { address: memory.addr() as u64, key: region.remote_key.into() };
        Ok((region, remote))
    }

    fn note_copying(&self, cause: &io::Error) {
        let Adapter { diagnostics, label, .. } = &self.1;
        diagnostics.warn(format_args!(
            "{label} copies large messages instead of using RDMA: {}",
            memory::explain_refusal(1 << 20, cause)
        ));
    }

    unsafe fn read(&mut self, id: u32, into: *mut [u8], region: &Region, from: Remote) -> bool {
        let span = Span { address: into.addr(), length: into.len(), key: region.local_key };
        self.has_room()
            .then(|| self.add(Operation::Read(from.address, from.key as u32), span, Held::Read(id)))
            .is_some()
    }
}
