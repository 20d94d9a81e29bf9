//! Workers of one module each, for driving a component by hand.

use crate::{Address, Card, Fault, Flow, Header, Module, Payload, PeerId, Placement, Sent, Sink};
use rustix::event::{PollFd, PollFlags};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use weftline_opal::{Bench, Rail};

/// Long enough for an emulated machine.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

/// Opens a new module each time.
pub type Source<'a> = &'a dyn Fn() -> Rail<Box<dyn Module>>;

pub fn bench(component: &str, parameters: &[(&str, &str)]) -> Bench<Box<dyn Module>> {
    Bench::new("btl", component, parameters, crate::register)
}

/// Something that a module delivered.
#[derive(Debug, PartialEq)]
pub enum Event {
    Frame(PeerId, Header, Vec<u8>),
    Down(PeerId, Fault),
}

#[derive(Default)]
pub struct Record {
    peers: Vec<(Address, bool)>,
    pub events: VecDeque<Event>,
    pub finished: Vec<u64>,
    /// Whether to offer a place for large payloads.
    pub placing: bool,
    places: VecDeque<(PeerId, Header, Vec<u8>)>,
}

impl Record {
    fn number(&mut self, address: &Address) -> PeerId {
        let index = self.peers.iter().position(|(known, _)| known == address).unwrap_or_else(|| {
            self.peers.push((address.clone(), false));
            self.peers.len() - 1
        });
        PeerId(index as u32)
    }
}

impl Sink for Record {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        self.events.push_back(Event::Frame(peer, header, payload.to_vec()));
        if self.events.len().is_multiple_of(7) { Flow::Pause } else { Flow::Continue }
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        self.placing.then(|| {
            let mut buffer = vec![0; length];
            // SAFETY: the buffer is kept until `placed`, or until after the module has been dropped.
            let placement = unsafe { Placement::of(&raw mut buffer[..]) };
            self.places.push_back((peer, header, buffer));
            placement
        })
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        let index =
            self.places.iter().position(|(p, h, buffer)| (*p, *h, buffer.len()) == (peer, header, length));
        let (.., buffer) =
            index.and_then(|index| self.places.remove(index)).expect("`placed` follows `place`");
        self.events.push_back(Event::Frame(peer, header, buffer));
    }

    fn finished(&mut self, _: PeerId, token: u64) {
        self.finished.push(token);
    }

    fn read_ended(&mut self, _: PeerId, token: u64, is_whole: bool) {
        assert!(is_whole, "a read failed");
        self.finished.push(token);
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        Some(self.number(&Address::from_bytes(address).expect("a caller's address arrives whole")))
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.events.push_back(Event::Down(peer, fault));
    }
}

/// One module, and a record of what it delivered.
pub struct Worker {
    // Dropped before the record, whose buffers it may be filling.
    module: Box<dyn Module>,
    address: Address,
    pub(super) record: Record,
}

impl Worker {
    pub fn new(Rail { card, mut module, .. }: Rail<Box<dyn Module>>) -> Self {
        let address = card.into_address();
        module.start(&address).expect("the module starts");
        Self { module, address, record: Record::default() }
    }

    pub fn module(&mut self) -> &mut dyn Module {
        &mut *self.module
    }

    pub fn address(&self) -> Address {
        self.address.clone()
    }

    pub fn card(&self) -> Card {
        self.address.profile().cards.remove(0)
    }

    #[cfg(test)]
    pub fn known_peers(&self) -> usize {
        self.record.peers.len()
    }

    /// Connects, unless that has been done.
    pub fn connect(&mut self, address: &Address) -> PeerId {
        let peer = self.record.number(address);
        if !std::mem::replace(&mut self.record.peers[peer.index()].1, true) {
            self.module.connect(peer, address, &address.profile().cards[0]);
        }
        peer
    }

    /// Does what the helper thread would.
    pub fn serve(&mut self) {
        let due = |fd| {
            rustix::event::poll(&mut [PollFd::from_borrowed_fd(fd, PollFlags::IN)], Some(&Default::default()))
                == Ok(1)
        };
        if self.module.service_descriptor().is_some_and(due) {
            self.module.service(&mut self.record);
        }
    }

    /// Polls once, and connects to those who dialled in.
    pub fn poll(&mut self) -> bool {
        self.serve();
        let busy = self.module.poll(&mut self.record);
        while let Some((address, _)) = self.record.peers.iter().find(|(_, connected)| !connected) {
            self.connect(&address.clone());
        }
        busy
    }

    /// Polls this worker and `others` until `done`.
    pub fn poll_until(&mut self, others: &mut [&mut Self], mut done: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        while !done(self) {
            assert!(
                began.elapsed() < TIMEOUT,
                "nothing happened for {TIMEOUT:?}; undelivered: {:?}",
                self.record.events.front()
            );
            if !others.iter_mut().fold(self.poll(), |busy, other| other.poll() | busy) {
                std::thread::yield_now();
            }
        }
    }

    pub fn next_event(&mut self, others: &mut [&mut Self]) -> Event {
        self.poll_until(others, |worker| !worker.record.events.is_empty());
        self.record.events.pop_front().expect("an event")
    }

    /// Sends a frame whose header is made from its payload's length.
    pub fn send(&mut self, to: PeerId, payload: &[u8], others: &mut [&mut Self]) {
        self.poll_until(others, |worker| {
            let sent = worker.module.send(to, &header(payload.len() as u64), payload);
            assert_ne!(sent, Sent::Posted, "`send` must copy");
            sent == Sent::Done
        });
    }
}

/// A header that uses all of its bits, or else leaves its third word 0, as the layer above does on a lossless rail.
pub(super) fn header(number: u64) -> Header {
    Header([number, !number, (number % 3).min(1) * number.wrapping_mul(0x9e37_79b9_7f4a_7c15)])
}
