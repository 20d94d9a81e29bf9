//! A transport that matches tags, which delays messages and refuses receives as a seed tells it to.

use fastrand::Rng;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use weftline_btl::Abilities;
use weftline_mtl::{Activity, Address, Bounds, Card, Claimed, Envelope, Event, Fault, Module, PeerId, Reach};

/// It is read from its sender's buffer only when it is received, unless it has a copy.
struct Message {
    from: u32,
    envelope: Envelope,
    bytes: *const [u8],
    copy: Option<Vec<u8>>,
    token: u64,
}

struct Posted {
    from: u32,
    context: u32,
    tag: Option<i32>,
    into: *mut [u8],
    token: u64,
}

impl Posted {
    fn matches(&self, Message { from, envelope, .. }: &Message) -> bool {
        (self.from, self.context) == (*from, envelope.context)
            && self.tag.map_or(envelope.tag >= 0, |tag| tag == envelope.tag)
    }
}

#[derive(Default)]
struct Endpoint {
    /// By sender.
    in_flight: BTreeMap<u32, VecDeque<Message>>,
    posted: Vec<Posted>,
    unexpected: Vec<Message>,
    claimed: Vec<Option<Message>>,
    known: Vec<u32>,
    events: Vec<Event>,
}

pub struct Fabric {
    rng: Rng,
    addresses: Vec<Address>,
    endpoints: Vec<Endpoint>,
    pub claims: usize,
    pub matches: usize,
}

// SAFETY: a simulation has one thread.
unsafe impl Send for Fabric {}

impl Fabric {
    pub fn new(rng: Rng, addresses: Vec<Address>) -> Arc<Mutex<Self>> {
        let endpoints = addresses.iter().map(|_| Endpoint::default()).collect();
        Arc::new(Mutex::new(Self { rng, addresses, endpoints, claims: 0, matches: 0 }))
    }

    fn deliver(&mut self, message: Message, rank: usize, into: *mut [u8], token: u64) {
        let length = message.bytes.len();
        if length.min(into.len()) > 0 {
            // SAFETY: both buffers are lent until the events below.
            unsafe { message.bytes.cast::<u8>().copy_to(into.cast(), length.min(into.len())) };
        }
        self.endpoints[rank].events.push(Event::Received(token, message.envelope, length));
        if message.copy.is_none() {
            self.endpoints[message.from as usize].events.push(Event::Sent(message.token));
        }
    }

    /// Lets a few messages arrive. It happens within any call, as if the adapter worked meanwhile.
    fn work(&mut self, rank: usize) {
        let from = self.rng.u32(..self.endpoints.len() as u32);
        for _ in 0..self.rng.usize(..4) {
            let own = &mut self.endpoints[rank];
            let is_known = own.known.contains(&from);
            let Some(message) =
                own.in_flight.get_mut(&from).filter(|_| is_known).and_then(VecDeque::pop_front)
            else {
                return;
            };
            match own.posted.iter().position(|posted| posted.matches(&message)) {
                Some(index) => {
                    let Posted { into, token, .. } = own.posted.remove(index);
                    self.matches += 1;
                    self.deliver(message, rank, into, token);
                }
                None => own.unexpected.push(message),
            }
        }
    }
}

pub struct Provider(pub Arc<Mutex<Fabric>>, pub usize);

impl Provider {
    pub fn card() -> Card {
        let mut card = Card::new("provider", Reach::Fabric("tags".into()));
        card.component = "provider".into();
        card.abilities = Abilities::MATCHING;
        card.latency_ns = 100_000;
        card
    }
}

impl Module for Provider {
    fn card(&self) -> Card {
        Self::card()
    }

    fn bounds(&self) -> Bounds {
        Bounds::new(15, 1000, 1 << 20)
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, _: &Card) {
        self.0.lock().unwrap().endpoints[self.1].known.push(peer.0);
    }

    unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool {
        let fabric = &mut *self.0.lock().unwrap();
        let has_ended = !synchronous && !bytes.is_empty() && fabric.rng.bool();
        // SAFETY: the bytes are lent for this call at least.
        let copy = has_ended.then(|| unsafe { &*bytes }.to_vec());
        let bytes = copy.as_deref().map_or(bytes, std::ptr::from_ref);
        let message = Message { from: self.1 as u32, envelope, bytes, copy, token };
        fabric.endpoints[peer.index()].in_flight.entry(message.from).or_default().push_back(message);
        has_ended
    }

    unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool {
        let fabric = &mut *self.0.lock().unwrap();
        fabric.work(self.1);
        if fabric.rng.u8(..5) == 0 {
            return false;
        }
        let (own, posted) =
            (&mut fabric.endpoints[self.1], Posted { from: peer.0, context, tag, into, token });
        match own.unexpected.iter().position(|message| posted.matches(message)) {
            Some(index) => {
                let message = own.unexpected.remove(index);
                fabric.deliver(message, self.1, into, token);
            }
            None => own.posted.push(posted),
        }
        true
    }

    fn cancel(&mut self, token: u64) {
        let own = &mut self.0.lock().unwrap().endpoints[self.1];
        own.events.extend(
            own.posted.extract_if(.., |posted| posted.token == token).map(|_| Event::Cancelled(token)),
        );
    }

    fn claim(&mut self, peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed> {
        let fabric = &mut *self.0.lock().unwrap();
        fabric.work(self.1);
        let own = &mut fabric.endpoints[self.1];
        let is_wanted = |message: &Message| {
            peer.is_none_or(|peer| peer.0 == message.from)
                && context.is_none_or(|context| context == message.envelope.context)
        };
        let message = own.unexpected.remove(own.unexpected.iter().position(is_wanted)?);
        let (peer, handle) = (PeerId(message.from), own.claimed.len() as u64);
        let claimed = Claimed { peer, envelope: message.envelope, length: message.bytes.len(), handle };
        own.claimed.push(Some(message));
        fabric.claims += 1;
        Some(claimed)
    }

    unsafe fn receive_claimed(&mut self, handle: u64, into: *mut [u8], token: u64) -> bool {
        let fabric = &mut *self.0.lock().unwrap();
        let message = fabric.endpoints[self.1].claimed[handle as usize].take().expect("it is received once");
        fabric.deliver(message, self.1, into, token);
        true
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Activity {
        let fabric = &mut *self.0.lock().unwrap();
        fabric.work(self.1);
        let own = &mut fabric.endpoints[self.1];
        let callers = own.in_flight.keys().filter(|from| !own.known.contains(from));
        events.extend(callers.map(|&from| Event::Introduced(fabric.addresses[from as usize].clone())));
        events.extend(own.events.drain(..fabric.rng.usize(..=own.events.len())));
        Activity::Busy
    }

    fn flush(&mut self) -> bool {
        true
    }

    fn quiesce(&mut self, _: PeerId, _: &mut Vec<Event>) {
        unreachable!("no peer is lost behind this provider");
    }
}
