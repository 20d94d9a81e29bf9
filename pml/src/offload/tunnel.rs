//! Active messages as tagged ones, for a peer that only a transport that matches can reach.
//!
//! They use the highest context of its module, which is kept from everybody else. They move only in the caller's
//! progress, have no failover, and are heard once the receiving end has another layer too.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use weftline_bml::PeerMap;
use weftline_bml::slots::Slots;
use weftline_btl::{Address, Card, Fault, Header, Limits, PeerId, Reach, Sent, Sink};
use weftline_mtl::{Bounds, Envelope, Module};
use zerocopy::{FromBytes, IntoBytes};

/// Set in the tokens of the tunnel's requests.
pub const TOKEN: u64 = 1 << 62;
const FRAME: usize = 16 << 10;
/// The frames for one peer that may wait here or in its module.
const MOST_UNSENT: usize = 16;

/// What a module can express for tagged messages.
#[inline]
pub fn message_bounds(module: &dyn Module) -> Bounds {
    let mut bounds = module.bounds();
    bounds.context = bounds.context.saturating_sub(1);
    bounds
}

/// Each frame is its header and then its payload.
#[derive(Default)]
struct Queues {
    outgoing: VecDeque<(PeerId, Vec<u8>)>,
    incoming: VecDeque<(PeerId, Vec<u8>)>,
    unsent: PeerMap<usize>,
    /// The peers for which no receive is posted. One at a time keeps each peer's frames in order.
    unposted: Vec<PeerId>,
}

/// The side that the endpoints send through.
#[derive(Clone, Default)]
pub struct TunnelSender(Arc<Mutex<Queues>>);

impl TunnelSender {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl weftline_btl::Module for TunnelSender {
    /// No peer sees it.
    fn card(&self) -> Card {
        Card::new("tunnel", Reach::Worker)
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, _: &Card) {
        let mut queues = self.queues();
        queues.unsent.insert(peer, 0);
        queues.unposted.push(peer);
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(FRAME, FRAME)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let mut queues = self.queues();
        let Some(unsent) = queues.unsent.get_mut(peer).filter(|unsent| **unsent < MOST_UNSENT) else {
            return Sent::Retry;
        };
        *unsent += 1;
        queues.outgoing.push_back((peer, [header.0.as_bytes(), payload].concat()));
        Sent::Done
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let incoming = std::mem::take(&mut self.queues().incoming);
        for (peer, frame) in &incoming {
            match FromBytes::read_from_prefix(frame) {
                Ok((words, payload)) => _ = sink.frame(*peer, Header(words), payload.into()),
                Err(_) => sink.down(*peer, Fault::Peer("it sent a frame without a header".into())),
            }
        }
        !incoming.is_empty()
    }

    fn flush(&mut self) -> bool {
        self.queues().unsent.iter().all(|(_, &unsent)| unsent == 0)
    }

    fn arm(&mut self) -> bool {
        let queues = self.queues();
        queues.incoming.is_empty() && queues.outgoing.is_empty()
    }

    fn quiesce(&mut self, peer: PeerId) {
        let mut queues = self.queues();
        queues.outgoing.retain(|(to, _)| *to != peer);
        queues.incoming.retain(|(from, _)| *from != peer);
        queues.unposted.retain(|&from| from != peer);
        queues.unsent.remove(peer);
    }
}

/// The side that the modules serve.
#[derive(Default)]
pub struct Tunnel {
    pub sender: TunnelSender,
    /// The frames that the modules are reading or filling.
    lent: Slots<(PeerId, Vec<u8>)>,
}

impl Tunnel {
    /// Hands the modules the frames that wait, and a receive for each peer that has none.
    pub fn pump(&mut self, modules: &mut [Box<dyn Module>], module_of_peer: &PeerMap<usize>) {
        let queues = &mut *self.sender.queues();
        for (peer, frame) in queues.outgoing.drain(..) {
            let Some(module) = module_of_peer.get(peer).map(|&index| &mut modules[index]) else { continue };
            let envelope = Envelope { context: module.bounds().context, ..Envelope::default() };
            let bytes = &raw const frame[..];
            let key = self.lent.insert((peer, frame));
            // SAFETY: the frame is kept until the send has ended or its peer has been quiesced.
            if unsafe { module.send(peer, envelope, bytes, false, TOKEN | key) } {
                self.lent.remove(key);
                count_sent(&mut queues.unsent, peer);
            }
        }
        queues.unposted.retain(|&peer| {
            let Some(module) = module_of_peer.get(peer).map(|&index| &mut modules[index]) else {
                return false;
            };
            let mut frame = vec![0; size_of::<Header>() + FRAME];
            let into = &raw mut frame[..];
            let key = self.lent.insert((peer, frame));
            // SAFETY: as above.
            let is_posted =
                unsafe { module.receive(peer, module.bounds().context, Some(0), into, TOKEN | key) };
            if !is_posted {
                self.lent.remove(key);
            }
            !is_posted
        });
    }

    pub fn finish_send(&mut self, token: u64) {
        if let Some((peer, _)) = self.lent.remove(token & !TOKEN) {
            count_sent(&mut self.sender.queues().unsent, peer);
        }
    }

    pub fn finish_receive(&mut self, token: u64, length: usize) {
        let Some((peer, mut frame)) = self.lent.remove(token & !TOKEN) else { return };
        frame.truncate(length);
        weftline_opal::memcheck::mark_defined(&raw mut frame[..]);
        let mut queues = self.sender.queues();
        queues.incoming.push_back((peer, frame));
        queues.unposted.push(peer);
    }

    /// The peer's module must have quiesced it.
    pub fn forget(&mut self, peer: PeerId) {
        self.lent.retain(|(other, _)| *other != peer);
    }
}

fn count_sent(unsent: &mut PeerMap<usize>, peer: PeerId) {
    if let Some(unsent) = unsent.get_mut(peer) {
        *unsent -= 1;
    }
}
