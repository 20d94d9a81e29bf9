//! Matching the messages that arrive. Nothing in a frame is trusted.

use super::posted::Unmatched;
use super::{Body, Destination, MatchedOffer, Partial, Receiver, Stage, Unexpected};
use crate::credit;
use crate::matcher::Pattern;
use crate::outbox::Outbox;
use crate::types::{Failure, Outcome};
use crate::wire::{Control, Source, Violation};
use weftline_btl::{Flow, Payload, PeerId};
use weftline_hook::Stack;
use weftline_mtl::Envelope;

impl Receiver {
    /// Takes the first piece of a message of `length` bytes.
    #[inline(always)]
    pub fn on_eager(
        &mut self,
        peer: PeerId,
        (envelope, length): (Envelope, usize),
        payload: Payload<'_>,
        hooks: &mut Stack,
        outbox: &mut Outbox,
    ) -> Result<Flow, Violation> {
        let Some(origin) = self.origins.get_mut(peer) else { return Ok(Flow::Continue) };
        let cost = credit::cost(length);
        if !origin.account.charge(cost) || origin.partial.is_some() || payload.len() > length {
            return Err(Violation);
        }
        let is_grant_due = origin.account.is_due();
        let is_plain = payload.len() == length && origin.synchronous.is_none();
        let flow = match self.take_match(Pattern::of(peer, envelope)) {
            None => self.keep(peer, (envelope, length), payload, hooks, outbox),
            Some(receive) => {
                self.budget.refund(cost);
                hooks.matched(peer, envelope, length);
                match receive {
                    Unmatched::Lent(mut lent) if is_plain => {
                        let outcome = lent.record().fill(envelope, length, payload);
                        outbox.completions.push_back(lent.finish(outcome));
                        Flow::Continue
                    }
                    Unmatched::Keyed(key) if is_plain => {
                        let outcome =
                            self.receives.get(key).ok_or(Violation)?.fill(envelope, length, payload);
                        self.finish(key, outcome, outbox)
                    }
                    _ => self.on_first_piece(peer, receive, (envelope, length), payload, outbox),
                }
            }
        };
        if is_grant_due {
            self.grant(peer, outbox);
        }
        Ok(flow)
    }

    /// The message has matched, and is synchronous or has more pieces.
    #[inline(never)]
    fn on_first_piece(
        &mut self,
        peer: PeerId,
        receive: Unmatched,
        (envelope, length): (Envelope, usize),
        payload: Payload<'_>,
        outbox: &mut Outbox,
    ) -> Flow {
        let key = self.key_of(receive);
        let Some(receive) = self.receives.get(key) else { return Flow::Continue };
        let outcome = receive.fill(envelope, length, payload);
        receive.stage = Stage::Matched(peer);
        receive.head.outcome = outcome;
        let Some(origin) = self.origins.get_mut(peer) else { return Flow::Continue };
        if let Some(send) = origin.synchronous.take() {
            outbox.queue_control(peer, Control::Done { send });
        }
        if payload.len() == length {
            return self.finish(key, outcome, outbox);
        }
        origin.partial = Some(Partial { into: Destination::Receive(key), offset: payload.len(), length });
        Flow::Continue
    }

    #[inline(never)]
    fn keep(
        &mut self,
        peer: PeerId,
        (envelope, length): (Envelope, usize),
        payload: Payload<'_>,
        hooks: &mut Stack,
        outbox: &mut Outbox,
    ) -> Flow {
        let mut stored = self.store.take(length);
        payload.copy_to_slice(stored.bytes());
        let send = self.origins.get_mut(peer).and_then(|origin| origin.synchronous.take());
        let message = Unexpected { peer, envelope, length, send, body: Body::Kept(stored, payload.len()) };
        let key = self.queue_unexpected(message, hooks, outbox);
        if payload.len() < length
            && let Some(origin) = self.origins.get_mut(peer)
        {
            origin.partial =
                Some(Partial { into: Destination::Unexpected(key), offset: payload.len(), length });
        }
        Flow::Continue
    }

    /// Takes the next piece of an eager message.
    pub fn on_more(
        &mut self,
        peer: PeerId,
        payload: Payload<'_>,
        outbox: &mut Outbox,
    ) -> Result<Flow, Violation> {
        let origin = self.origins.get_mut(peer).ok_or(Violation)?;
        let Partial { into, offset, length } = origin.partial.ok_or(Violation)?;
        if payload.len() > length - offset {
            return Err(Violation);
        }
        let end = offset + payload.len();
        origin.partial = (end < length).then_some(Partial { into, offset: end, length });
        match into {
            Destination::Unexpected(key) => {
                if let Some(Unexpected { body: Body::Kept(stored, arrived), .. }) = self.unexpected.get(key) {
                    payload.copy_to_slice(&mut stored.bytes()[offset..]);
                    *arrived = end;
                }
            }
            Destination::Receive(key) => {
                let receive = self.receives.get(key).ok_or(Violation)?;
                if !receive.buffer.write(offset, payload) {
                    receive.head.outcome.failure = Some(Failure::Packing);
                }
                if end == length {
                    let outcome = receive.head.outcome;
                    return Ok(self.finish(key, outcome, outbox));
                }
            }
        }
        Ok(Flow::Continue)
    }

    /// The peer's next eager message belongs to a synchronous send.
    pub fn on_sync(&mut self, peer: PeerId, send: u64) {
        if let Some(origin) = self.origins.get_mut(peer) {
            origin.synchronous = Some(send);
        }
    }

    pub fn on_offer(
        &mut self,
        peer: PeerId,
        (envelope, length): (Envelope, usize),
        (send, source): (u64, Source),
        hooks: &mut Stack,
        outbox: &mut Outbox,
    ) {
        let Some((key, receive)) = self.take_posted(Pattern::of(peer, envelope)) else {
            let message =
                Unexpected { peer, envelope, length, send: Some(send), body: Body::Offered(source) };
            self.queue_unexpected(message, hooks, outbox);
            return;
        };
        receive.stage = Stage::Matched(peer);
        receive.head.outcome = Outcome::received(envelope, length, receive.buffer.len());
        hooks.matched(peer, envelope, length);
        self.matched_offers.push_back(MatchedOffer { peer, receive: key, send, source, was_awaited: true });
        outbox.is_work_due = true;
    }

    /// Drops the message of a cancelled send, unless it has matched.
    pub fn on_retract(&mut self, peer: PeerId, envelope: Envelope, send: u64, outbox: &mut Outbox) {
        let found = self.waiting.alike(Pattern::of(peer, envelope)).find_map(|slot| {
            let (key, message) = self.unexpected.at(slot)?;
            (message.send == Some(send)).then_some(key)
        });
        if let Some(key) = found {
            self.decline(key, outbox);
        }
    }
}
