//! The wrappers that count the calls into each module.

use super::counter::Counter;
use super::format::Call;
use crate::btl::{Header, Key, Put, Sent, Sink};
use crate::mtl::{Activity, Claimed, Envelope, Event};
use crate::{Frames, Matcher, PeerId, btl, inner, mtl};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Instant;

/// Reading the clock costs more than a small send, so one call in this many is timed. It is prime, to keep
/// out of step with a program's loops.
const SAMPLE: u64 = 251;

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

#[derive(Default)]
struct Meter {
    count: Counter,
    retries: Counter,
    timed_ns: Counter,
}

/// One module's counts.
#[derive(Default)]
pub struct Meters {
    calls: [Meter; NAMES.len()],
    /// By peer: the payload of its frames.
    carried: Mutex<Vec<Arc<Counter>>>,
}

impl Meters {
    pub fn carried(&self, peer: PeerId) -> u64 {
        self.carried.lock().get(peer.index()).map_or(0, |bytes| bytes.get())
    }

    pub fn calls(&self, path: String) -> impl Iterator<Item = Call> {
        NAMES.iter().zip(&self.calls).filter_map(move |(name, meter)| {
            let (count, retries) = (meter.count.get(), meter.retries.get());
            let estimated_ns =
                meter.timed_ns.get().checked_div(count.div_ceil(SAMPLE))?.saturating_mul(count);
            Some(Call { path: path.clone(), call: (*name).into(), count, retries, estimated_ns })
        })
    }
}

pub struct Metered<M> {
    inner: M,
    meters: Arc<Meters>,
    /// A copy of [`Meters::carried`] that needs no lock. `None` for a rail that shares no message with another.
    carried: Option<Vec<Arc<Counter>>>,
}

impl<M> Metered<M> {
    pub fn new(inner: M, meters: Arc<Meters>, is_striped: bool) -> Self {
        Self { inner, meters, carried: is_striped.then(Vec::new) }
    }

    #[inline(always)]
    fn count_carried(&mut self, peer: PeerId, payload: &[u8], sent: Sent) -> Sent {
        if let Some(carried) = self.carried.as_mut().filter(|_| sent != Sent::Retry) {
            if carried.len() <= peer.index() {
                let mut shared = self.meters.carried.lock();
                shared.resize_with(peer.index() + 1, Arc::default);
                carried.extend_from_slice(&shared[carried.len()..]);
            }
            carried[peer.index()].add(payload.len() as u64);
        }
        sent
    }

    #[inline(always)]
    fn meter<T: PartialEq>(&mut self, which: Which, refusal: Option<T>, call: impl FnOnce(&mut M) -> T) -> T {
        let meter = &self.meters.calls[which as usize];
        let began = (meter.count.add(1) % SAMPLE == 1).then(Instant::now);
        let result = call(&mut self.inner);
        if let Some(began) = began {
            meter.timed_ns.add(began.elapsed().as_nanos() as u64);
        }
        if refusal.as_ref() == Some(&result) {
            meter.retries.add(1);
        }
        result
    }
}

impl Frames for Metered<Box<dyn btl::Module>> {
    inner!(btl::Module);

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let sent = self.meter(Which::Send, Some(Sent::Retry), |inner| inner.send(peer, header, payload));
        self.count_carried(peer, payload, sent)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        let post = |inner: &mut Box<dyn btl::Module>| unsafe { inner.post(peer, header, payload, token) };
        let sent = self.meter(Which::Post, Some(Sent::Retry), post);
        self.count_carried(peer, payload, sent)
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
