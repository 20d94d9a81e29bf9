//! Moving a peer to its next carrier when a lossless one cannot be set up.
//!
//! Each direction moves by itself, and only if none of its frames was read, so order holds without numbers. A peer
//! for which either direction has moved is *split*. Its one-sided operations all take the fallback.

use super::Bml;
use crate::peers::Task;
use crate::rma::REFUSAL;
use crate::{Change, Handler};
use weftline_btl::{Fault, PeerId, Sent};

impl Bml {
    /// Acts on what one of a peer's carriers has reported.
    pub(super) fn on_fault(
        &mut self,
        peer: PeerId,
        carrier: usize,
        fault: Fault,
        handler: &mut impl Handler,
    ) {
        let has_sent = self.routes.get(peer.index()).is_some_and(|route| route.has_sent);
        let (cause, is_carried_on) = match fault {
            Fault::CannotReceive(cause) => {
                self.peers.tasks.push_back(Task::Refuse(peer));
                (*cause, self.fallback(peer).is_some())
            }
            Fault::CannotSend(cause) => {
                let has_moved = self.send_by_fallback(peer, &cause, handler).is_some();
                (*cause, has_moved)
            }
            Fault::Rail(_) | Fault::Limit(_)
                if !has_sent && self.fallback(peer).is_some_and(|next| next != carrier) =>
            {
                self.note_end(peer, carrier, &fault);
                let has_moved = self.send_by_fallback(peer, &fault, handler).is_some();
                (fault, has_moved)
            }
            // The other carrier may still hold messages, or know how the peer ended.
            Fault::Closed | Fault::Missed(_) => match self.note_end(peer, carrier, &fault) {
                Some(verdict) => (verdict, false),
                None => return,
            },
            _ => (fault, false),
        };
        if !is_carried_on {
            handler.lost(peer, cause);
        }
    }

    fn fallback(&mut self, peer: PeerId) -> Option<usize> {
        Some(self.peers.live(peer)?.ways.get(1)?.carrier)
    }

    /// Gives the peer's end once each carrier that is connected has reported one.
    fn note_end(&mut self, peer: PeerId, carrier: usize, fault: &Fault) -> Option<Fault> {
        let ways = &mut self.peers.live(peer)?.ways;
        if let Some(way) = ways.iter_mut().find(|way| way.carrier == carrier) {
            way.end = Some(fault.clone());
        }
        let has_closed = ways.iter().any(|way| way.end == Some(Fault::Closed));
        let is_over = ways.iter().all(|way| way.end.is_some() || !way.is_connected);
        is_over.then(|| if has_closed { Fault::Closed } else { fault.clone() })
    }

    /// Tells the peer that its frames cannot be read here. False if there is no room for that yet.
    pub(super) fn refuse(&mut self, peer: PeerId) -> bool {
        let Some(next) = self.fallback(peer) else { return true };
        self.connect_carrier(peer, next);
        self.carriers[next].with(|module, _| module.send(peer, &REFUSAL, &[])) == Sent::Done
    }

    /// Sends from now on by the fallback, beginning with the frames that the first carrier has taken.
    fn send_by_fallback(&mut self, peer: PeerId, cause: &Fault, handler: &mut impl Handler) -> Option<()> {
        let next = self.fallback(peer)?;
        self.connect(peer)?;
        let first = usize::from(std::mem::replace(&mut self.routes[peer.index()].messages, next as u16));
        if first == next {
            return Some(());
        }
        self.connect_carrier(peer, next);
        for (header, payload) in self.carriers[first].with(|module, _| module.take_back(peer)) {
            let sent = self.carriers[next].with(|module, _| {
                let fits = payload.len() <= module.limits(peer).bulk;
                fits && module.send(peer, &header, &payload) == Sent::Done
            });
            sent.then_some(())?;
        }
        let state = self.peers.in_use.get(peer)?;
        let change = Change::PathDown { path: &state.ways[0].card.label(), cause: &cause.to_string() };
        (self.peers.world.observer)(self.address(peer)?, change);
        handler.rerouted(peer);
        Some(())
    }
}
