//! `perf`: counts what each peer is sent, and the calls into each module.

use crate::btl::{Header, Key, Put, Sent, Sink};
use crate::files::{Destination, Kind, Origin};
use crate::mtl::{Activity, Claimed, Envelope, Event};
use crate::{
    Card, Component, Environment, Frames, Hook, Identity, Matcher, Message, PeerId, btl, inner, mtl, params,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

params! {
    struct Params: "hook_perf" {
        /// The folder in which each rank leaves perf-RANK.json. It is created if need be.
        dir: PathBuf = "weftline-perf";
    }
}

inventory::submit! {
    // SAFETY: its wrappers only count what they pass on.
    unsafe { Component::new("perf", Params::declare, open).trusted() }
}

/// Reading the clock costs more than a small send, so one call in this many is timed. It is prime, to keep
/// out of step with a program's loops.
const SAMPLE: u64 = 251;

/// One rank's file.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Counts {
    #[serde(flatten)]
    pub origin: Origin,
    pub unexpected_peak: u64,
    pub sent: Vec<Row>,
    pub calls: Vec<Call>,
}

/// What one peer was sent by one rail.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub to: u32,
    pub transport: String,
    pub rail: String,
    pub messages: u64,
    pub bytes: u64,
    /// The messages by the number of bits in their length: 0, 1, 2 to 3, 4 to 7, and so on.
    pub sizes: Vec<u64>,
}

/// One kind of call into one module.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Call {
    pub path: String,
    pub call: String,
    pub count: u64,
    pub retries: u64,
    pub estimated_ns: u64,
}

#[derive(Clone, Copy)]
enum Which {
    Send,
    Post,
    Poll,
    Get,
    Put,
    Receive,
    Claim,
}

const NAMES: [&str; 7] = ["send", "post", "poll", "get", "put", "receive", "claim"];

/// One thread at a time writes these, so they need no atomic addition.
#[derive(Default)]
struct Meter {
    count: AtomicU64,
    retries: AtomicU64,
    timed_ns: AtomicU64,
}

#[inline(always)]
fn add(counter: &AtomicU64, amount: u64) -> u64 {
    let sum = counter.load(Relaxed) + amount;
    counter.store(sum, Relaxed);
    sum
}

struct Metered<M> {
    inner: M,
    meters: Arc<[Meter; NAMES.len()]>,
}

impl<M> Metered<M> {
    #[inline(always)]
    fn meter<T: PartialEq>(&mut self, which: Which, refusal: Option<T>, call: impl FnOnce(&mut M) -> T) -> T {
        let meter = &self.meters[which as usize];
        let began = (add(&meter.count, 1) % SAMPLE == 1).then(Instant::now);
        let result = call(&mut self.inner);
        if let Some(began) = began {
            add(&meter.timed_ns, began.elapsed().as_nanos() as u64);
        }
        if refusal.as_ref() == Some(&result) {
            add(&meter.retries, 1);
        }
        result
    }
}

impl Frames for Metered<Box<dyn btl::Module>> {
    inner!(btl::Module);

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.meter(Which::Send, Some(Sent::Retry), |inner| inner.send(peer, header, payload))
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        self.meter(Which::Post, Some(Sent::Retry), |inner| unsafe {
            inner.post(peer, header, payload, token)
        })
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.meter(Which::Poll, None, |inner| inner.poll(sink))
    }

    unsafe fn get(&mut self, peer: PeerId, key: &Key, offset: usize, into: *mut [u8]) -> bool {
        // SAFETY: the promise is the same.
        self.meter(Which::Get, Some(false), |inner| unsafe { inner.get(peer, key, offset, into) })
    }

    fn put(&mut self, peer: PeerId, key: &Key, from: &[u8]) -> Put {
        self.meter(Which::Put, Some(Put::Refused), |inner| inner.put(peer, key, from))
    }
}

impl Matcher for Metered<Box<dyn mtl::Module>> {
    inner!(mtl::Module);

    unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        self.meter(Which::Send, None, |inner| unsafe {
            inner.send(peer, envelope, bytes, synchronous, token)
        })
    }

    unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        self.meter(Which::Receive, Some(false), |inner| unsafe {
            inner.receive(peer, context, tag, into, token)
        })
    }

    fn claim(&mut self, peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed> {
        self.meter(Which::Claim, None, |inner| inner.claim(peer, context))
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Activity {
        self.meter(Which::Poll, None, |inner| inner.poll(events))
    }
}

struct Tally {
    rail: usize,
    bytes: u64,
    sizes: [u64; 65],
}

struct Perf {
    /// By peer: its rank, and a tally for each rail that it has been sent by.
    peers: Vec<(u32, Vec<Tally>)>,
    unexpected_peak: usize,
    cards: Vec<Card>,
    /// In the order of the cards.
    meters: Vec<Arc<[Meter; NAMES.len()]>>,
    destination: Destination,
}

fn open(env: &Environment<'_>) -> Result<Box<dyn Hook>, String> {
    let destination = Destination::new(
        env,
        Kind("perf"),
        &Params::read(env.params).map_err(|error| error.to_string())?.dir,
    )?;
    Ok(Box::new(Perf {
        peers: Vec::new(),
        unexpected_peak: 0,
        cards: Vec::new(),
        meters: Vec::new(),
        destination,
    }))
}

impl Perf {
    fn wrap<M>(&mut self, inner: M) -> Metered<M> {
        let wrapped = Metered { inner, meters: Arc::default() };
        self.meters.push(wrapped.meters.clone());
        wrapped
    }

    fn row(&self, to: u32, Tally { rail, bytes, sizes }: &Tally) -> Row {
        let used = sizes.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let Card { component, rail, .. } = self.cards[*rail].clone();
        Row {
            to,
            transport: component,
            rail,
            messages: sizes.iter().sum(),
            bytes: *bytes,
            sizes: sizes[..used].into(),
        }
    }
}

impl Hook for Perf {
    fn wrap_frames(&mut self, _: &mut Card, module: Box<dyn btl::Module>) -> Box<dyn btl::Module> {
        self.wrap(module).into_module()
    }

    fn wrap_matcher(&mut self, _: &mut Card, module: Box<dyn mtl::Module>) -> Box<dyn mtl::Module> {
        self.wrap(module).into_module()
    }

    fn start(&mut self, own: Identity<'_>) -> Result<(), String> {
        self.destination.identify(own);
        self.cards = own.cards.into();
        Ok(())
    }

    fn connected(&mut self, peer: PeerId, rank: u32) {
        self.peers.resize_with(self.peers.len().max(peer.index() + 1), Default::default);
        self.peers[peer.index()].0 = rank;
    }

    fn sent(&mut self, message: Message, rail: usize) {
        let Some((_, tallies)) = self.peers.get_mut(message.peer.index()) else { return };
        let Some(tally) = tallies.iter_mut().find(|tally| tally.rail == rail) else {
            tallies.reserve_exact(1);
            tallies.push(Tally { rail, bytes: 0, sizes: [0; 65] });
            return self.sent(message, rail);
        };
        tally.bytes += message.length as u64;
        tally.sizes[(usize::BITS - message.length.leading_zeros()) as usize] += 1;
    }

    fn unexpected(&mut self, waiting: usize) {
        self.unexpected_peak = self.unexpected_peak.max(waiting);
    }

    fn close(&mut self) -> Result<(), String> {
        let sent = self
            .peers
            .iter()
            .flat_map(|(to, tallies)| tallies.iter().map(|tally| self.row(*to, tally)))
            .collect();
        let mut calls = Vec::new();
        for (card, meters) in self.cards.iter().zip(&self.meters) {
            calls.extend(NAMES.iter().zip(&meters[..]).filter_map(|(name, meter)| {
                let [count, retries, timed_ns] =
                    [&meter.count, &meter.retries, &meter.timed_ns].map(|counter| counter.load(Relaxed));
                let estimated_ns = timed_ns.checked_div(count.div_ceil(SAMPLE))?.saturating_mul(count);
                Some(Call { path: card.label(), call: (*name).into(), count, retries, estimated_ns })
            }));
        }
        self.destination.write(&Counts {
            origin: self.destination.origin(),
            unexpected_peak: self.unexpected_peak as u64,
            sent,
            calls,
        })
    }
}
