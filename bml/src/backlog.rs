//! What the helper thread has received for the layers above, and keeps until the caller is back.

use crate::Handler;
use crate::directory::Numbers;
use crate::peers::{Dispatch, Task};
use crate::store::{Store, Stored};
use std::collections::VecDeque;
use weftline_btl::{Address, Fault, Flow, Header, Payload, PeerId, Sink};

/// Past this much, the helper leaves the rest in the transports.
const MOST_BYTES: usize = 8 << 20;

enum Entry {
    Frame(Header, Stored, usize),
    Placed(Header, usize),
    Finished(u64),
    Introduced(Address),
    Down(Fault),
}

pub struct Backlog {
    entries: VecDeque<(PeerId, Entry)>,
    payload_bytes: usize,
    store: Store,
    numbers: Numbers,
}

impl Backlog {
    pub fn new(numbers: Numbers) -> Self {
        Self { entries: VecDeque::new(), payload_bytes: 0, store: Store::default(), numbers }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.payload_bytes + self.entries.len() * size_of::<(PeerId, Entry)>() > MOST_BYTES
    }

    /// Delivers everything, in the order in which it came.
    #[cold]
    pub fn replay(&mut self, mut above: Dispatch<'_, impl Handler>) {
        for (peer, entry) in self.entries.drain(..) {
            match entry {
                Entry::Frame(header, mut stored, length) => {
                    above.frame(peer, header, stored.bytes()[..length].into());
                    self.store.give_back(stored);
                }
                Entry::Placed(header, length) => above.placed(peer, header, length),
                Entry::Finished(token) => above.finished(peer, token),
                Entry::Introduced(address) => {
                    if above.introduced(address.as_bytes()).is_none() {
                        above.peers.tasks.push_back(Task::Quiesce(peer, above.carrier));
                    }
                }
                Entry::Down(fault) => above.down(peer, fault),
            }
        }
        self.payload_bytes = 0;
    }
}

impl Sink for &mut Backlog {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        let mut stored = self.store.take(payload.len());
        payload.copy_to_slice(stored.bytes());
        self.payload_bytes += payload.len();
        self.entries.push_back((peer, Entry::Frame(header, stored, payload.len())));
        Flow::Continue
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        self.entries.push_back((peer, Entry::Placed(header, length)));
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        self.entries.push_back((peer, Entry::Finished(token)));
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        let address = Address::from_bytes(address).ok()?;
        let peer = self.numbers.of(&address);
        self.entries.push_back((peer, Entry::Introduced(address)));
        Some(peer)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.entries.push_back((peer, Entry::Down(fault)));
    }
}
