//! What happens when a module delivers. Nothing in a frame is trusted.

use crate::engine::{Chore, Core};
use crate::peers::{Arriving, Destination};
use crate::receive::{Body, Stage, Unexpected};
use crate::wire::{self, Control, Frame};
use crate::{Envelope, Failure, Outcome, Pattern, credit, slots};
use weftline_btl::{Address, Fault, Flow, Header, Key, Payload, PeerId, Placement, Sink};

/// The peer has sent something that no engine would.
struct Violation;

impl Sink for Core {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        let handled = match wire::as_eager(header) {
            Some((envelope, length)) => self.eager(peer, envelope, length, payload),
            None => self.other(peer, header, payload),
        };
        handled.unwrap_or_else(|Violation| {
            self.abandon(peer, "it sent a frame that breaks the protocol; its memory may be corrupt");
            Flow::Pause
        })
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        let Frame::Data { transfer, offset } = wire::decode(header, (&[][..]).into())? else { return None };
        self.place_data(peer, transfer, offset..offset.checked_add(length)?)
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        if let Some(Frame::Data { transfer, offset }) = wire::decode(header, (&[][..]).into()) {
            self.data_placed(peer, transfer, offset..offset + length);
        }
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        self.frame_finished(peer, token);
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        let peer = self.peers.add(Address::from_bytes(address).ok()?);
        if self.peers.link(peer).is_none() {
            self.open_link(peer);
        }
        self.peers.live(peer).map(|_| peer)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.chores.push_back(Chore::Fail(peer, fault));
    }
}

impl Core {
    #[inline(always)]
    fn eager(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        length: usize,
        payload: Payload<'_>,
    ) -> Result<Flow, Violation> {
        let Some(link) = self.peers.live(peer) else { return Ok(Flow::Continue) };
        let cost = credit::cost(length);
        if !link.account.charge(cost) || link.arriving.is_some() || payload.len() > length {
            return Err(Violation);
        }
        let (due, send) = (link.account.is_due(), link.synchronous);
        let flow = match self.posted.take(Pattern::of(peer, envelope)).and_then(|slot| self.receives.at(slot))
        {
            None => self.keep(peer, envelope, length, payload),
            Some((key, receive)) => {
                let mut outcome = Outcome::received(envelope, length, receive.buffer.len());
                if !receive.buffer.write(0, payload) {
                    outcome.failure = Some(Failure::Packing);
                }
                self.budget.refund(cost);
                self.hooks.matched(peer, envelope, length);
                if payload.len() == length && send.is_none() {
                    self.finish_receive(key, outcome)
                } else {
                    self.matched_in_part(peer, key, outcome, payload.len(), length)
                }
            }
        };
        if due {
            self.grant(peer);
        }
        Ok(flow)
    }

    /// The message is synchronous, or has more pieces.
    #[inline(never)]
    fn matched_in_part(
        &mut self,
        peer: PeerId,
        key: u64,
        outcome: Outcome,
        offset: usize,
        length: usize,
    ) -> Flow {
        if let Some(send) = self.peers.link(peer).and_then(|link| link.synchronous.take()) {
            self.peers.tell(peer, Control::Done { send });
        }
        if offset == length {
            return self.finish_receive(key, outcome);
        }
        if let (Some(link), Some(receive)) = (self.peers.link(peer), self.receives.get(key)) {
            (receive.stage, receive.outcome) = (Stage::Matched(peer), outcome);
            link.arriving = Some(Arriving { into: Destination::Receive(key), offset, length });
        }
        Flow::Continue
    }

    #[inline(never)]
    fn keep(&mut self, peer: PeerId, envelope: Envelope, length: usize, payload: Payload<'_>) -> Flow {
        let mut stored = self.store.take(length);
        payload.copy_to_slice(stored.bytes());
        let send = self.peers.link(peer).and_then(|link| link.synchronous.take());
        let key =
            self.wait(Unexpected { peer, envelope, length, send, body: Body::Kept(stored, payload.len()) });
        if let Some(link) = self.peers.link(peer).filter(|_| payload.len() < length) {
            link.arriving =
                Some(Arriving { into: Destination::Unexpected(key), offset: payload.len(), length });
        }
        Flow::Continue
    }

    #[inline(always)]
    pub fn wait(&mut self, message: Unexpected) -> u64 {
        let pattern = Pattern::of(message.peer, message.envelope);
        if !matches!(message.body, Body::Kept(..)) {
            self.budget.charge_envelope();
        }
        let key = self.unexpected.insert(message);
        self.waiting.add(slots::index(key), pattern);
        self.hooks.unexpected(self.waiting.count());
        if self.closing {
            self.decline(key);
        }
        key
    }

    fn more(&mut self, peer: PeerId, payload: Payload<'_>) -> Result<Flow, Violation> {
        let link = self.peers.link(peer).ok_or(Violation)?;
        let Arriving { into, offset, length } =
            link.arriving.filter(|a| payload.len() <= a.length - a.offset).ok_or(Violation)?;
        let end = offset + payload.len();
        link.arriving = (end < length).then_some(Arriving { into, offset: end, length });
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
                    receive.outcome.failure = Some(Failure::Packing);
                }
                if end == length {
                    let outcome = receive.outcome;
                    return Ok(self.finish_receive(key, outcome));
                }
            }
        }
        Ok(Flow::Continue)
    }

    fn offered(&mut self, peer: PeerId, envelope: Envelope, length: usize, send: u64, key: Option<Key>) {
        match self.posted.take(Pattern::of(peer, envelope)).and_then(|slot| self.receives.at(slot)) {
            None => {
                _ = self.wait(Unexpected {
                    peer,
                    envelope,
                    length,
                    send: Some(send),
                    body: Body::Offered(key),
                })
            }
            Some((slot, receive)) => {
                (receive.stage, receive.outcome) =
                    (Stage::Matched(peer), Outcome::received(envelope, length, receive.buffer.len()));
                self.hooks.matched(peer, envelope, length);
                self.begin_transfer(slot, peer, send, key, true);
            }
        }
    }

    #[inline(never)]
    fn other(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Result<Flow, Violation> {
        let Some(link) = self.peers.live(peer) else { return Ok(Flow::Continue) };
        match wire::decode(header, payload).ok_or(Violation)? {
            Frame::Eager { .. } => return Err(Violation),
            Frame::More => return self.more(peer, payload),
            Frame::Data { transfer, offset } => {
                link.pulse = link.pulse.wrapping_add(1);
                return Ok(self.data(peer, transfer, offset, payload));
            }
            Frame::Control(Control::Offer { envelope, length, send, key }) => {
                self.offered(peer, envelope, length, send, key)
            }
            Frame::Control(Control::Accept { send, transfer, range, key, last }) => {
                self.accepted(peer, send, transfer, range, key, last).then_some(()).ok_or(Violation)?;
            }
            Frame::Control(Control::Invite { length }) => link.invitations.renew(length),
            Frame::Control(Control::Sync { send }) => link.synchronous = Some(send),
            Frame::Control(Control::Placed { transfer }) => self.put_finished(peer, transfer),
            Frame::Control(Control::Done { send }) => self.answered(peer, send, true),
            Frame::Control(Control::Retracted { send }) => self.answered(peer, send, false),
            Frame::Control(Control::Retract { envelope, send }) => {
                let mut alike = self.waiting.alike(Pattern::of(peer, envelope));
                let found = alike.find_map(|slot| {
                    self.unexpected.at(slot).filter(|(_, m)| m.send == Some(send)).map(|(key, _)| key)
                });
                drop(alike);
                found.into_iter().for_each(|key| self.decline(key));
            }
            Frame::Control(Control::Credit { amount, patience }) => {
                link.credit = link.credit.checked_add_unsigned(amount).ok_or(Violation)?;
                link.patience = patience.into();
            }
        }
        Ok(Flow::Continue)
    }
}
