//! The calls that begin a send.

use super::Engine;
use crate::buffer::Buffer;
use crate::offload::message_bounds;
use crate::parts::Parts;
use crate::records::Room;
use crate::sender::{Send, Stage};
use crate::types::{Failure, Handle, Mode, Outcome, SEND, Started};
use crate::{matcher, wire};
use weftline_btl::PeerId;
use weftline_mtl::Envelope;

impl Engine {
    /// Sends a standard message if that can be done on the spot, which is the common case for small ones.
    #[inline(always)]
    pub fn try_send(&mut self, peer: PeerId, envelope: Envelope, bytes: &[u8]) -> bool {
        // As a whole, the envelope would be copied through memory.
        let (key, data) = (matcher::key(envelope.context, envelope.tag), envelope.rank);
        let is_sent =
            self.parts.sender.try_send(&mut self.bml, peer, wire::eager(key, data, bytes.len()), bytes);
        if is_sent {
            self.count_sent(peer, key, data, bytes.len());
        }
        is_sent
    }

    #[inline(always)]
    fn count_sent(&mut self, peer: PeerId, key: u64, data: u32, length: usize) {
        self.parts.hooks.totals.count_sent(length);
        if !self.parts.hooks.is_empty() {
            self.tell_hooks(peer, key, data, length);
        }
    }

    #[inline(never)]
    fn tell_hooks(&mut self, peer: PeerId, key: u64, data: u32, length: usize) {
        let in_use = self.bml.endpoint(peer).and_then(|mut endpoint| endpoint.rail_in_use());
        if let Some(rail) = in_use.or(self.rails.get(peer).copied()) {
            self.parts.hooks.sent(peer, matcher::envelope(key, data), length, rail);
        }
    }

    /// Begins a send.
    pub fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
        mode: Mode,
        room: Option<Room>,
    ) -> Started {
        if !self.open(peer) {
            return Started::Done(Outcome::failed(Failure::Stale));
        }
        let done = Started::Done(Outcome::of(envelope, buffer.len()));
        if mode != Mode::Synchronous
            && let Some(bytes) = buffer.bytes(0..buffer.len())
            && self.try_send(peer, envelope, bytes)
        {
            return done;
        }
        let key = match self.queue_send(peer, envelope, buffer, mode, room.filter(|_| mode != Mode::Buffered))
        {
            Ok(key) => key,
            Err(failure) => return Started::Done(Outcome::failed(failure)),
        };
        self.count_sent(peer, matcher::key(envelope.context, envelope.tag), envelope.rank, buffer.len());
        self.work();
        if mode == Mode::Buffered {
            return done;
        }
        // A send that has ended already is reported only here.
        let Parts { sender, outbox, .. } = &mut self.parts;
        let ended = match room {
            None => sender.sends.take(key),
            Some(_) if sender.sends.all.get(key).is_some() => None,
            Some(room) => outbox.take_completion_of(room),
        };
        ended.map_or(Started::Pending(Handle(key | SEND)), Started::Done)
    }

    fn queue_send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
        mode: Mode,
        room: Option<Room>,
    ) -> Result<u64, Failure> {
        let Parts { sender, receiver, outbox, .. } = &mut self.parts;
        if !receiver.hears(peer) {
            return Err(Failure::Lost(peer));
        }
        let module = self.offload.module_of(peer);
        if module.as_ref().is_some_and(|module| {
            !message_bounds(&***module).allow(envelope.context, envelope.tag, buffer.len())
        }) {
            return Err(Failure::Bounds);
        }
        let stage = if module.is_some() { Stage::Offloaded } else { Stage::Queued };
        let mut send = Send::new(peer, envelope, buffer, mode, stage);
        let needs_copy = mode == Mode::Buffered || (module.is_some() && !buffer.is_contiguous());
        if needs_copy && !send.copy(&mut sender.sends.store) {
            return Err(Failure::Packing);
        }
        let bytes = send.buffer.region(0..buffer.len());
        let key = sender.sends.all.insert(send, room);
        let (Some(module), Some(bytes)) = (module, bytes) else {
            sender.queue(peer, key);
            return Ok(key);
        };
        // SAFETY: the send ends only when the module says so, or has quiesced the peer.
        if unsafe { module.send(peer, envelope, bytes, mode == Mode::Synchronous, key) } {
            sender.sends.finish(key, None, outbox);
        }
        Ok(key)
    }
}
