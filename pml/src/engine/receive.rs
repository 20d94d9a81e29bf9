//! The calls that begin a receive or a probe.

use super::Engine;
use crate::buffer::Buffer;
use crate::matcher::Pattern;
use crate::parts::Parts;
use crate::receiver::{Body, Receive, Stage, Unexpected};
use crate::records::Room;
use crate::types::{Failure, Handle, Message, Outcome, Started};
use weftline_mtl::Claimed;

impl Engine {
    /// Begins a receive.
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, buffer: Buffer, room: Option<Room>) -> Started {
        if let Some(key) = self.parts.receiver.find(pattern) {
            return self.receive_claimed(Message(key), buffer, room);
        }
        if let Some(failure) = self.check_source(pattern) {
            return Started::Done(Outcome::failed(failure));
        }
        if !self.offload.is_unused() {
            return self.offload.receive(pattern, buffer, room, &mut self.parts.receiver);
        }
        Started::Pending(Handle(self.parts.receiver.post(pattern, buffer, room)))
    }

    /// Begins a receive if no message waits and its source is connected, which is the common case.
    #[inline(always)]
    pub fn try_receive(&mut self, pattern: Pattern, buffer: Buffer, room: Room) -> bool {
        let receiver = &mut self.parts.receiver;
        let is_plain = pattern.source().is_some_and(|peer| receiver.hears(peer))
            && !receiver.has_unexpected()
            && self.offload.is_unused();
        if is_plain {
            receiver.post_in_room(pattern, buffer, room);
        }
        is_plain
    }

    /// Naming a source connects to it, or its death would go unseen.
    #[inline(always)]
    fn check_source(&mut self, pattern: Pattern) -> Option<Failure> {
        let peer = pattern.source()?;
        if self.parts.receiver.hears(peer) {
            None
        } else if self.open_new(peer) {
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
            self.parts.receiver.claim(key);
        }
        Some((outcome, Message(key)))
    }

    fn find(&mut self, pattern: Pattern) -> Option<(Outcome, u64)> {
        if !self.offload.is_unused() && self.parts.receiver.find(pattern).is_none() {
            self.offload.claim_all(
                pattern.source(),
                pattern.has_one_context().then(|| pattern.context()),
                &mut self.parts,
            );
        }
        if let Some(key) = self.parts.receiver.find(pattern) {
            return Some((self.parts.receiver.describe(key)?, key));
        }
        self.parts.receiver.count_probe(pattern);
        if let Some(inquiry) = self.inquiry() {
            inquiry.add_pattern(pattern);
        }
        self.check_source(pattern).map(|failure| (Outcome::failed(failure), 0))
    }

    /// Begins to receive a claimed message.
    #[inline(never)]
    pub fn receive_claimed(&mut self, Message(key): Message, buffer: Buffer, room: Option<Room>) -> Started {
        let Parts { receiver, outbox, hooks, .. } = &mut self.parts;
        let started = match receiver.take_unexpected(key, outbox) {
            None => Started::Done(Outcome::failed(Failure::Stale)),
            Some(Unexpected { peer, envelope, length, body: Body::Claimed(handle), .. }) => {
                self.receive_from_module(Claimed { peer, envelope, length, handle }, buffer, room)
            }
            Some(message) => {
                hooks.matched(message.peer, message.envelope, message.length);
                receiver.receive_unexpected(message, buffer, room, outbox)
            }
        };
        self.work_if_due();
        started
    }

    fn receive_from_module(&mut self, claimed: Claimed, buffer: Buffer, room: Option<Room>) -> Started {
        let receiver = &mut self.parts.receiver;
        let key = receiver.receives.insert(Receive { buffer, stage: Stage::Claimed(claimed.peer) }, room);
        if self.offload.receive_claimed(key, claimed, receiver) {
            return Started::Pending(Handle(key));
        }
        receiver.receives.remove(key);
        Started::Done(Outcome::failed(Failure::Lost(claimed.peer)))
    }

    pub(super) fn cancel_receive(&mut self, key: u64) {
        let Parts { receiver, outbox, .. } = &mut self.parts;
        match receiver.receives.get(key).map(|receive| receive.stage) {
            Some(Stage::Posted(_)) => receiver.fail(key, Failure::Cancelled, outbox),
            Some(Stage::Offloaded(peer, _)) => {
                if let Some(module) = self.offload.module_of(peer) {
                    module.cancel(key);
                }
            }
            _ => {}
        }
    }

    /// Drops the messages that wait on a context, which may then be used afresh.
    pub fn forget_context(&mut self, context: u32) {
        self.offload.claim_context(context, &mut self.bml, &mut self.parts);
        self.parts.receiver.forget_context(context, &mut self.parts.outbox);
        self.work_if_due();
    }
}
