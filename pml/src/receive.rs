//! The receiver's side: posting, probing, and taking a message that has waited.

use crate::engine::Core;
use crate::peers::{Arriving, Destination};
use crate::wire::Control;
use crate::{
    Buffer, Completion, Engine, Envelope, Failure, Handle, Message, Outcome, Pattern, Started, Token, credit,
    slots,
};
use weftline_bml::store::Stored;
use weftline_btl::{Flow, Key, PeerId};
use weftline_mtl::Claimed;

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Posted(Pattern),
    /// Its data is coming from this peer.
    Matched(PeerId),
    /// This peer's module has it, to match or for a message that was claimed.
    Offloaded(PeerId),
    Claimed(PeerId),
    Ended,
}

pub(crate) struct Receive {
    pub buffer: Buffer,
    pub stage: Stage,
    /// Known from the moment that it matches.
    pub outcome: Outcome,
    token: Token,
}

impl Receive {
    #[inline(always)]
    pub fn new(buffer: Buffer, stage: Stage, token: Token) -> Self {
        Self { buffer, stage, outcome: Outcome::default(), token }
    }
}

/// A message that came before its receive.
pub(crate) struct Unexpected {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub length: usize,
    /// The sender's key, if it waits to hear of the match.
    pub send: Option<u64>,
    pub body: Body,
}

pub(crate) enum Body {
    /// The payload, of which this many bytes are here.
    Kept(Stored, usize),
    /// The sender has it.
    Offered(Option<Key>),
    /// The peer's module has it under this handle.
    Claimed(u64),
}

impl Unexpected {
    /// What it takes of the budget.
    pub fn cost(&self) -> i64 {
        credit::cost(if matches!(self.body, Body::Kept(..)) { self.length } else { 0 })
    }
}

impl Engine {
    /// Begins a receive.
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, buffer: Buffer, token: Token) -> Started {
        if let Some(slot) = self.core.waiting.find(pattern) {
            return self.receive_waiting(slot, buffer, token);
        }
        if let Some(failure) = self.cannot_come(pattern) {
            return Started::Done(Outcome::failed(failure));
        }
        if !self.core.offload.matchers.is_empty() {
            return self.core.receive_beside_matchers(pattern, buffer, token);
        }
        Started::Pending(self.post(pattern, buffer, token))
    }

    /// Begins a receive if no message waits and its source is connected, which is the common case.
    #[inline(always)]
    pub fn try_receive(&mut self, pattern: Pattern, buffer: Buffer, token: Token) -> Option<Handle> {
        let core = &mut self.core;
        core.peers.live(pattern.source()?)?;
        (core.waiting.count() == 0 && core.offload.matchers.is_empty())
            .then(|| self.post(pattern, buffer, token))
    }

    #[inline(always)]
    fn post(&mut self, pattern: Pattern, buffer: Buffer, token: Token) -> Handle {
        let key = self.core.receives.insert(Receive::new(buffer, Stage::Posted(pattern), token));
        self.core.posted.post(slots::index(key), pattern);
        Handle(key)
    }

    /// Naming a source connects to it, or its death would go unseen.
    #[inline(always)]
    fn cannot_come(&mut self, pattern: Pattern) -> Option<Failure> {
        let peer = pattern.source()?;
        if self.core.peers.live(peer).is_some() {
            None
        } else if self.touch(peer) {
            self.loss(peer).map(|_| Failure::Lost(peer))
        } else {
            Some(Failure::Stale)
        }
    }

    /// The earliest waiting message that matches, or the failure of the source that it names.
    pub fn probe(&mut self, pattern: Pattern) -> Option<Outcome> {
        self.find(pattern).map(|(outcome, _)| outcome)
    }

    /// The same, and the message is taken out of matching, for [`Engine::receive_claimed`] alone.
    pub fn claim(&mut self, pattern: Pattern) -> Option<(Outcome, Message)> {
        let (outcome, key) = self.find(pattern)?;
        if outcome.failure.is_none() {
            self.core.waiting.remove(slots::index(key));
        }
        Some((outcome, Message(key)))
    }

    fn find(&mut self, pattern: Pattern) -> Option<(Outcome, u64)> {
        if !self.core.offload.matchers.is_empty() && self.core.waiting.find(pattern).is_none() {
            self.core.drain(pattern.source(), Some(pattern.context()));
        }
        match self.core.waiting.find(pattern).and_then(|slot| self.core.unexpected.at(slot)) {
            Some((key, message)) => Some((Outcome::of(message.envelope, message.length), key)),
            None => self.cannot_come(pattern).map(|failure| (Outcome::failed(failure), 0)),
        }
    }

    /// Begins to receive a claimed message.
    pub fn receive_claimed(&mut self, Message(key): Message, buffer: Buffer, token: Token) -> Started {
        match self.core.unexpected.get(key) {
            Some(_) => self.receive_waiting(slots::index(key), buffer, token),
            None => Started::Done(Outcome::failed(Failure::Stale)),
        }
    }

    #[inline(never)]
    fn receive_waiting(&mut self, slot: u32, buffer: Buffer, token: Token) -> Started {
        let started = self.core.receive_waiting(slot, buffer, token);
        self.serve_if_due();
        started
    }

    /// Drops the messages that wait on a context, which may then be used afresh.
    pub fn forget_context(&mut self, context: u32) {
        self.core.drain_wholly(context);
        while let Some((key, _)) =
            self.core.waiting.first_on(context).and_then(|slot| self.core.unexpected.at(slot))
        {
            self.core.decline(key);
        }
        self.serve_if_due();
    }
}

impl Core {
    fn receive_waiting(&mut self, slot: u32, buffer: Buffer, token: Token) -> Started {
        self.waiting.remove(slot);
        let Some(Unexpected { peer, envelope, length, send, body }) =
            self.unexpected.at(slot).map(|(key, _)| key).and_then(|key| self.take_unexpected(key))
        else {
            return Started::Done(Outcome::failed(Failure::Stale));
        };
        let mut outcome = Outcome::received(envelope, length, buffer.len());
        let (arrived, offer) = match body {
            Body::Claimed(handle) => {
                let key = self.receives.insert(Receive::new(buffer, Stage::Claimed(peer), token));
                if self.receive_claimed(key, Claimed { peer, envelope, length, handle }) {
                    return Started::Pending(Handle(key));
                }
                self.receives.remove(key);
                return Started::Done(Outcome::failed(Failure::Lost(peer)));
            }
            Body::Offered(key) => (None, Some(key)),
            Body::Kept(mut stored, arrived) => {
                if !buffer.write(0, stored.bytes()[..arrived].into()) {
                    outcome.failure = Some(Failure::Packing);
                }
                self.store.give_back(stored);
                send.into_iter().for_each(|send| self.peers.tell(peer, Control::Done { send }));
                (Some(arrived), None)
            }
        };
        self.hooks.matched(peer, envelope, length);
        if arrived == Some(length) {
            return Started::Done(outcome);
        }
        let Some(link) = self.peers.live(peer) else {
            return Started::Done(Outcome::failed(Failure::Lost(peer)));
        };
        let receive = self.receives.insert(Receive { buffer, stage: Stage::Matched(peer), outcome, token });
        match (arrived, offer.zip(send)) {
            (Some(offset), _) => {
                link.arriving = Some(Arriving { into: Destination::Receive(receive), offset, length })
            }
            (_, Some((key, send))) => self.begin_transfer(receive, peer, send, key, false),
            _ => {}
        }
        Started::Pending(Handle(receive))
    }

    /// Gives a waiting message's room back to the budget, and so to a sender that was told there is none.
    #[inline(always)]
    fn take_unexpected(&mut self, key: u64) -> Option<Unexpected> {
        let message = self.unexpected.remove(key)?;
        self.budget.refund(message.cost());
        if !self.starved.is_empty() {
            self.revive();
        }
        Some(message)
    }

    #[cold]
    pub fn revive(&mut self) {
        while let Some(&peer) = self.starved.front() {
            if self.peers.live(peer).is_some_and(|link| !self.budget.can_revive(&link.account)) {
                break;
            }
            self.starved.pop_front();
            self.grant(peer);
        }
    }

    #[cold]
    pub fn grant(&mut self, peer: PeerId) {
        let Some(link) = self.peers.rouse(peer) else { return };
        link.control.push_back(self.budget.grant(&mut link.account));
        if link.account.is_starved() {
            self.starved.push_back(peer);
        }
    }

    /// Drops a waiting message that no probe has claimed, and tells a sender that waits for it.
    pub fn decline(&mut self, key: u64) {
        let Some(message) =
            self.waiting.remove(slots::index(key)).then(|| self.take_unexpected(key)).flatten()
        else {
            return;
        };
        let Unexpected { peer, envelope, length, .. } = message;
        match message.body {
            Body::Kept(stored, _) => self.store.give_back(stored),
            Body::Claimed(handle) => self.discard(Claimed { peer, envelope, length, handle }),
            Body::Offered(_) => {}
        }
        message.send.into_iter().for_each(|send| self.peers.tell(peer, Control::Retracted { send }));
    }

    pub fn cancel_receive(&mut self, key: u64) {
        match self.receives.get(key).map(|receive| receive.stage) {
            Some(Stage::Posted(_)) => self.fail_receive(key, Failure::Cancelled),
            Some(Stage::Offloaded(peer)) => self.cancel_offloaded(peer, key),
            _ => {}
        }
    }

    /// No module may be using its buffer any more.
    pub fn fail_receive(&mut self, key: u64, failure: Failure) {
        if let Some(Stage::Posted(pattern)) = self.receives.get(key).map(|receive| receive.stage) {
            self.posted.remove(slots::index(key), pattern);
        }
        self.unstage(key);
        self.finish_receive(key, Outcome::failed(failure));
    }

    /// A caller without a token is waiting for just this, and should not be kept for other frames.
    #[inline(always)]
    pub fn finish_receive(&mut self, key: u64, outcome: Outcome) -> Flow {
        let Some(receive) = self.receives.get(key) else { return Flow::Continue };
        let Some(token) = receive.token else {
            (receive.stage, receive.outcome) = (Stage::Ended, outcome);
            return Flow::Pause;
        };
        self.receives.remove(key);
        self.completions.push_back(Completion { token, outcome });
        Flow::Continue
    }

    #[inline(always)]
    pub fn take_receive(&mut self, key: u64) -> Option<Outcome> {
        match self.receives.get(key).map(|receive| receive.stage) {
            Some(Stage::Ended) => self.receives.remove(key).map(|receive| receive.outcome),
            Some(_) => None,
            None => Some(Outcome::failed(Failure::Stale)),
        }
    }
}
