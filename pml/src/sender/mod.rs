//! The sender's side: each peer's sends in their order, and the data that receivers ask for.

mod protocols;
mod request;
mod table;

pub use request::{Send, Stage};

use crate::credit::{self, Credit};
use crate::outbox::Outbox;
use crate::types::Failure;
use crate::wire::{self, Accept, Violation};
use protocols::{Allowance, Step};
use std::collections::VecDeque;
use table::Sends;
use weftline_bml::{Bml, PeerMap, PeerQueues};
use weftline_btl::{Header, Limits, PeerId};

/// The pieces that one peer is sent before the others, and the inbox, get a turn.
const TURN: usize = 16;

/// A peer that is sent to through its endpoint.
struct Destination {
    allowance: Allowance,
    /// Sends whose envelopes have not left, in order. The keys of cancelled ones stay until they are reached.
    backlog: VecDeque<u64>,
}

#[derive(Default)]
pub struct Sender {
    pub sends: Sends,
    destinations: PeerMap<Destination>,
    /// The peers that have a backlog.
    backlogged: Vec<PeerId>,
    ranges: PeerQueues<Accept>,
    /// The peers to which a message has been sent in part, and cannot be packed any further.
    pub broken: Vec<PeerId>,
}

impl Sender {
    /// Nothing is eager until [`Sender::set_limits`].
    pub fn open(&mut self, peer: PeerId, first_credit: u32) {
        let allowance = Allowance { credit: Credit::new(first_credit), ..Allowance::default() };
        self.destinations.insert(peer, Destination { allowance, backlog: VecDeque::new() });
    }

    pub fn set_limits(&mut self, peer: PeerId, limits: Limits) {
        if let Some(allowance) = self.allowance(peer) {
            allowance.eager = limits.eager.min(wire::LONGEST_EAGER);
            allowance.one_frame = limits.frame.min(allowance.eager);
        }
    }

    pub fn allowance(&mut self, peer: PeerId) -> Option<&mut Allowance> {
        self.destinations.get_mut(peer).map(|destination| &mut destination.allowance)
    }

    /// Sends a message that is one frame, unless it has to wait for anything.
    #[inline(always)]
    pub fn try_send(&mut self, bml: &mut Bml, peer: PeerId, header: Header, bytes: &[u8]) -> bool {
        let Some(Destination { allowance, backlog }) = self.destinations.get_mut(peer) else { return false };
        let cost = credit::cost(bytes.len());
        if bytes.len() > allowance.one_frame || !allowance.credit.covers(cost) || !backlog.is_empty() {
            return false;
        }
        let Some(mut endpoint) = bml.endpoint(peer) else { return false };
        let is_sent = endpoint.send(&header, bytes);
        if is_sent {
            allowance.credit.spend(cost);
        }
        is_sent
    }

    /// Puts a send behind the peer's others.
    pub fn queue(&mut self, peer: PeerId, key: u64) {
        let Some(destination) = self.destinations.get_mut(peer) else { return };
        if destination.backlog.is_empty() {
            self.backlogged.push(peer);
        }
        destination.backlog.push_back(key);
    }

    pub fn on_accept(&mut self, peer: PeerId, accept: Accept, outbox: &mut Outbox) -> Result<(), Violation> {
        if self.sends.accept(peer, &accept).ok_or(Violation)? {
            self.ranges.push(peer, accept);
            outbox.is_work_due = true;
        }
        Ok(())
    }

    pub fn has_output(&self) -> bool {
        !self.backlogged.is_empty() || !self.ranges.is_empty()
    }

    /// Sends what is queued as far as there is room and credit, and says whether anything moved.
    pub fn transmit(&mut self, bml: &mut Bml, outbox: &mut Outbox) -> bool {
        self.transmit_envelopes(bml, outbox) | self.transmit_ranges(bml, outbox)
    }

    fn transmit_envelopes(&mut self, bml: &mut Bml, outbox: &mut Outbox) -> bool {
        let Self { sends, destinations, backlogged, broken, .. } = self;
        let mut moved = false;
        backlogged.retain(|&peer| {
            let Some(Destination { allowance, backlog }) = destinations.get_mut(peer) else { return false };
            let Some(mut endpoint) = bml.endpoint(peer) else { return true };
            while let Some(&key) = backlog.front() {
                let step = match sends.all.get(key).filter(|send| send.is_sending()) {
                    Some(send) => protocols::advance_envelope(
                        key,
                        send,
                        allowance,
                        &mut endpoint,
                        &mut sends.store,
                        outbox,
                    ),
                    None => Step::Sent,
                };
                if !conclude(step, peer, key, backlog, sends, broken, outbox) {
                    break;
                }
                moved = true;
            }
            !backlog.is_empty()
        });
        moved
    }

    fn transmit_ranges(&mut self, bml: &mut Bml, outbox: &mut Outbox) -> bool {
        let Self { sends, ranges, broken, .. } = self;
        let mut moved = false;
        ranges.visit(|peer, queue| {
            let Some(mut endpoint) = bml.endpoint(peer) else { return };
            for _ in 0..TURN {
                let Some(accept) = queue.front_mut() else { break };
                let key = accept.send;
                let step = match sends.all.get(key).filter(|send| send.is_sending()) {
                    Some(send) => {
                        protocols::advance_range(accept, send, &mut endpoint, &mut sends.store, outbox)
                    }
                    None => Step::Sent,
                };
                if !conclude(step, peer, key, queue, sends, broken, outbox) {
                    break;
                }
                moved = true;
            }
        });
        moved
    }

    /// Fails the sends to a peer that has been closed.
    pub fn fail_peer(&mut self, peer: PeerId, outbox: &mut Outbox) {
        self.destinations.remove(peer);
        self.ranges.remove(peer);
        for key in self.sends.all.keys_where(|send| send.peer == peer && send.is_pending()) {
            let failure = match self.sends.all.get(key).map(|send| send.stage) {
                // The receiver has answered already.
                Some(Stage::Releasing(failure)) => failure,
                _ => Some(Failure::Lost(peer)),
            };
            self.sends.finish(key, failure, outbox);
        }
    }
}

/// Acts on one step of the head of a peer's queue, and says whether to take another.
fn conclude<T>(
    step: Step,
    peer: PeerId,
    key: u64,
    queue: &mut VecDeque<T>,
    sends: &mut Sends,
    broken: &mut Vec<PeerId>,
    outbox: &mut Outbox,
) -> bool {
    match step {
        Step::Moved => {}
        Step::Blocked => return false,
        Step::Sent => _ = queue.pop_front(),
        Step::Completed(failure) => {
            queue.pop_front();
            sends.finish(key, failure, outbox);
        }
        Step::PackingFailed => {
            broken.push(peer);
            return false;
        }
    }
    true
}
