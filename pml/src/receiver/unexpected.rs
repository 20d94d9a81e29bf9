//! The messages that have come before their receives: keeping, finding, receiving and dropping them.

use super::{Body, Destination, MatchedOffer, Partial, Receive, Receiver, Stage, Unexpected};
use crate::buffer::Buffer;
use crate::matcher::Pattern;
use crate::outbox::Outbox;
use crate::records::Room;
use crate::types::{Failure, Handle, Outcome, SenderLoad, Started};
use crate::wire::Control;
use hashbrown::HashMap;
use weftline_bml::slots;
use weftline_hook::Stack;
use weftline_mtl::Claimed;

impl Receiver {
    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        self.waiting.count() > 0
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &Unexpected> {
        self.unexpected.iter().map(|(_, message)| message)
    }

    pub fn unmatched_count(&self) -> usize {
        self.waiting.count()
    }

    /// A worker that is closing drops the message at once.
    #[inline(always)]
    pub fn queue_unexpected(&mut self, message: Unexpected, hooks: &mut Stack, outbox: &mut Outbox) -> u64 {
        let pattern = Pattern::of(message.peer, message.envelope);
        if !matches!(message.body, Body::Kept(..)) {
            self.budget.charge_envelope();
        }
        let key = self.unexpected.insert(message);
        self.waiting.add(slots::index(key), pattern);
        hooks.unexpected(self.waiting.count());
        if self.is_closing {
            self.decline(key, outbox);
        }
        key
    }

    /// The key of the earliest waiting message that matches.
    #[inline(always)]
    pub fn find(&mut self, pattern: Pattern) -> Option<u64> {
        let slot = self.waiting.find(pattern)?;
        self.unexpected.at(slot).map(|(key, _)| key)
    }

    pub fn describe(&mut self, key: u64) -> Option<Outcome> {
        self.unexpected.get(key).map(|message| Outcome::of(message.envelope, message.length))
    }

    /// Takes a message out of matching, but keeps it.
    pub fn claim(&mut self, key: u64) {
        self.waiting.remove(slots::index(key));
    }

    /// Removes a message, and gives its room back to the budget.
    #[inline(always)]
    pub fn take_unexpected(&mut self, key: u64, outbox: &mut Outbox) -> Option<Unexpected> {
        let message = self.unexpected.remove(key)?;
        self.waiting.remove(slots::index(key));
        self.budget.refund(message.cost());
        if !self.starved.is_empty() {
            self.feed_starved(outbox);
        }
        Some(message)
    }

    /// Begins to receive a message that has come through an endpoint.
    pub fn receive_unexpected(
        &mut self,
        Unexpected { peer, envelope, length, send, mut body }: Unexpected,
        buffer: Buffer,
        room: Option<Room>,
        outbox: &mut Outbox,
    ) -> Started {
        let mut outcome = Outcome::received(envelope, length, buffer.len());
        if let Body::Kept(stored, arrived) = &mut body {
            if !buffer.write(0, stored.bytes()[..*arrived].into()) {
                outcome.failure = Some(Failure::Packing);
            }
            if let Some(send) = send {
                outbox.queue_control(peer, Control::Done { send });
            }
        }
        let (arrived, source) = match body {
            Body::Kept(stored, arrived) => {
                self.store.give_back(stored);
                (Some(arrived), None)
            }
            Body::Offered(source) => (None, Some(source)),
            Body::Claimed(_) => (None, None),
        };
        if arrived == Some(length) {
            return Started::Done(outcome);
        }
        let Some(origin) = self.origins.get_mut(peer) else {
            return Started::Done(Outcome::failed(Failure::Lost(peer)));
        };
        let receive = self.receives.insert(Receive { buffer, stage: Stage::Matched(peer) }, room);
        if let Some(record) = self.receives.get(receive) {
            record.head.outcome = outcome;
        }
        if let Some(offset) = arrived {
            origin.partial = Some(Partial { into: Destination::Receive(receive), offset, length });
        }
        if let (Some(source), Some(send)) = (source, send) {
            self.matched_offers.push_back(MatchedOffer { peer, receive, send, source, was_awaited: false });
            outbox.is_work_due = true;
        }
        Started::Pending(Handle(receive))
    }

    /// Drops a waiting message that no probe has claimed, and tells a sender that waits for it.
    pub(super) fn decline(&mut self, key: u64, outbox: &mut Outbox) {
        if !self.waiting.remove(slots::index(key)) {
            return;
        }
        let Some(Unexpected { peer, envelope, length, send, body }) = self.take_unexpected(key, outbox)
        else {
            return;
        };
        match body {
            Body::Kept(stored, _) => self.store.give_back(stored),
            Body::Offered(_) => {}
            Body::Claimed(handle) => {
                self.discarded.push(Claimed { peer, envelope, length, handle });
                outbox.is_work_due = true;
            }
        }
        if let Some(send) = send {
            outbox.queue_control(peer, Control::Retracted { send });
        }
    }

    /// Drops the messages that wait on a context.
    pub fn forget_context(&mut self, context: u32, outbox: &mut Outbox) {
        while let Some((key, _)) = self.waiting.first_on(context).and_then(|slot| self.unexpected.at(slot)) {
            self.decline(key, outbox);
        }
    }

    /// Drops every waiting message, and from now on each that comes.
    pub fn begin_closing(&mut self, outbox: &mut Outbox) {
        self.is_closing = true;
        for key in self.unexpected.keys_where(|_| true) {
            self.decline(key, outbox);
        }
    }

    /// While the budget is spent: the peer whose waiting messages take the most of it.
    pub fn heaviest_sender(&self) -> Option<SenderLoad> {
        if self.starved.is_empty() && !self.budget.is_overdrawn() {
            return None;
        }
        let mut by_peer = HashMap::new();
        for (_, message) in self.unexpected.iter() {
            let peer = message.peer;
            let load = by_peer.entry(peer).or_insert(SenderLoad { peer, messages: 0, bytes: 0 });
            load.messages += 1;
            load.bytes += message.cost().cast_unsigned();
        }
        by_peer.into_values().max_by_key(|load| load.bytes)
    }
}
