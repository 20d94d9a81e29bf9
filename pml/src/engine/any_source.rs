//! Who can still send to a receive from any source.

use super::Engine;
use crate::matcher::Pattern;
use crate::types::{Failure, Handle, Outcome};
use weftline_btl::{Fault, PeerId};
use weftline_opal::Profile;

/// Says whether a worker is among those that may send on a context.
pub type Membership = Box<dyn Fn(u32, &Profile) -> bool + Send>;

/// How a peer was lost, the likeliest cause of a missing message first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Died,
    /// It was gone before any contact, so it may have died or finished.
    Unknown,
    Finished,
}

impl Ending {
    pub fn of(fault: &Fault) -> Self {
        match fault {
            Fault::Closed => Self::Finished,
            Fault::Missed(_) => Self::Unknown,
            _ => Self::Died,
        }
    }
}

#[derive(Default)]
pub struct Losses {
    /// The peers that have been lost, in order.
    lost: Vec<(Ending, PeerId)>,
    membership: Option<Membership>,
}

impl Losses {
    pub fn add(&mut self, ending: Ending, peer: PeerId) {
        self.lost.push((ending, peer));
    }
}

impl Engine {
    /// Tells the engine who belongs to which context. Without this, any peer may send on any.
    pub fn set_membership(&mut self, membership: Membership) {
        self.losses.membership = Some(membership);
    }

    pub(super) fn could_send(&self, peer: PeerId, context: u32) -> bool {
        let Some(membership) = &self.losses.membership else { return true };
        self.address(peer).is_some_and(|address| membership(context, &address.profile()))
    }

    /// How many peers have been lost so far.
    pub fn losses(&self) -> usize {
        self.losses.lost.len()
    }

    /// What ends a blocking probe of any source, as it would a receive: the death of a possible sender, after
    /// this many [`Engine::losses`].
    #[inline]
    pub fn death_since(&self, losses: usize, pattern: Pattern) -> Option<Outcome> {
        let recent = self.losses.lost.get(losses..).filter(|_| pattern.source().is_none())?;
        let concerns =
            |&&(ending, peer): &&_| ending == Ending::Died && self.could_send(peer, pattern.context());
        recent.iter().find(concerns).map(|&(_, peer)| Outcome::failed(Failure::Lost(peer)))
    }

    /// What a receive asks for, if it has not matched yet.
    pub fn posted_pattern(&mut self, Handle(key): Handle) -> Option<Pattern> {
        self.parts.receiver.posted_pattern(key)
    }

    /// The peers in use that could send on `context`. This worker itself does not count.
    pub fn live_senders(&self, context: u32) -> impl Iterator<Item = PeerId> {
        self.bml.live_peers().filter(move |&peer| !self.bml.is_own(peer) && self.could_send(peer, context))
    }

    /// Whether a peer is neither lost nor cut off.
    pub fn reaches(&self, peer: PeerId) -> bool {
        self.loss(peer).is_none() && !self.bml.is_cut_off(peer)
    }

    /// Connects to a peer, so that its end will be noticed. False if it is lost already, or is this worker.
    pub fn watch(&mut self, peer: PeerId) -> bool {
        !self.bml.is_own(peer) && self.open(peer) && self.loss(peer).is_none()
    }

    /// For when every peer that could send on `context` is lost: names the one that was likeliest to.
    pub fn last_sender_failure(&self, context: u32) -> Option<Failure> {
        let senders = self.losses.lost.iter().filter(|&&(_, peer)| self.could_send(peer, context));
        senders.min_by_key(|(ending, _)| *ending).map(|&(_, peer)| Failure::Deserted(peer))
    }

    /// Ends a receive that has not matched.
    pub fn fail_receive(&mut self, handle: Handle, failure: Failure) {
        if self.posted_pattern(handle).is_some() {
            self.parts.receiver.fail(handle.0, failure, &mut self.parts.outbox);
        }
    }
}
