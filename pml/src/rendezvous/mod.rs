//! Fetching the data of an offered message once it has matched.
//!
//! Over a network, contiguous data is fetched with one get, which moves while either end computes. On one host
//! the sender streams it in frames, or each end copies half straight between the buffers: the sender puts the
//! front while the receiver gets the back. Or the receiver gets it all. In any case, a receiver that can reach
//! the sender's memory fetches the rest itself when the sender turns out to be away.

mod transfer;
mod tuner;

pub use tuner::{Protocol, SMALLEST_DIRECT};

use crate::invitation;
use crate::outbox::Outbox;
use crate::receiver::{MatchedOffer, Receiver};
use crate::types::Failure;
use crate::wire::{Control, Source};
use std::collections::VecDeque;
use std::ops::Range;
use transfer::Transfer;
use tuner::Tuner;
use weftline_bml::slots::Slots;
use weftline_bml::{Bml, Clock, Endpoint, PeerMap, Remote};
use weftline_btl::{Flow, Payload, PeerId, Placement};
use weftline_opal::crowd;

/// A sender that has sent nothing for between one and two of these is taken to be away.
const AWAY_NS: u64 = 250_000;
const PAGE: usize = 4096;
const BOUNCE: usize = 64 << 10;

pub struct Rendezvous {
    transfers: Slots<Transfer>,
    /// Those whose back half this end has yet to copy.
    copies: VecDeque<u64>,
    /// Those that are complete, and are yet to give their keys back.
    complete: VecDeque<u64>,
    /// Counts each peer's data frames, to tell a slow sender from an absent one.
    data_frames: PeerMap<u32>,
    tuner: Tuner,
    clock: Clock,
    next_look: u64,
    bounce: Vec<u8>,
}

impl Rendezvous {
    pub fn new(protocol: Protocol, clock: Clock) -> Self {
        Self {
            transfers: Slots::default(),
            copies: VecDeque::new(),
            complete: VecDeque::new(),
            data_frames: PeerMap::default(),
            tuner: Tuner::new(protocol),
            clock,
            next_look: 0,
            bounce: Vec::new(),
        }
    }

    /// Whether no transfer needs the caller. A get does not.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.transfers.is_empty()
    }

    pub fn start(
        &mut self,
        offer: &MatchedOffer,
        endpoint: &mut Endpoint<'_>,
        receiver: &mut Receiver,
        outbox: &mut Outbox,
    ) {
        let Some(receive) = receiver.receives.get(offer.receive) else { return };
        let (buffer, length) = (receive.buffer, receive.head.outcome.length);
        let contiguous = buffer.region(0..length).filter(|_| length > 0);
        let their_key = match (offer.source, contiguous) {
            (Source::Region(key), Some(into)) => {
                // SAFETY: the receive ends only when the get completes, or once its peer has been closed.
                return unsafe { endpoint.get(Remote { key, offset: 0 }, into, offer.receive) };
            }
            (Source::SingleCopy(key), _) if endpoint.single_copy().is_some_and(|mut rail| rail.can_get()) => {
                Some(key)
            }
            _ => None,
        };
        let key = self.transfers.insert(Transfer::new(offer, buffer, length, their_key));
        if length == 0 {
            self.finish_if_complete(key, outbox);
            return;
        }
        let copyable = contiguous.filter(|_| their_key.is_some() && length >= SMALLEST_DIRECT);
        let (protocol, is_timed) = match copyable {
            Some(_) => self.tuner.choose(length, crowd::is_surely_crowded()),
            None => (Protocol::Stream, false),
        };
        let Some(transfer) = self.transfers.get(key) else { return };
        transfer.timed = is_timed.then(|| ((self.clock)(), protocol));
        if let Some(into) = copyable.filter(|_| protocol != Protocol::Stream) {
            split(key, transfer, into, protocol, endpoint, outbox);
            self.copies.push_back(key);
            return;
        }
        outbox.queue_control(offer.peer, transfer.accept(key, 0..length, None));
        // Beside the unpacking of a buffer with gaps the handshake costs little, and it keeps two ranks that swap in step.
        let invites = offer.was_awaited
            && contiguous.is_some()
            && invitation::applies(length, endpoint.limits().eager)
            && endpoint.has_room(0)
            && (copyable.is_none() || self.tuner.invites(length));
        if invites {
            outbox.queue_control(offer.peer, Control::Invite { length });
        }
    }

    /// A transfer that `peer` has the right to name.
    fn from(&mut self, peer: PeerId, key: u64) -> Option<&mut Transfer> {
        self.transfers.get(key).filter(|transfer| transfer.peer == peer)
    }

    pub fn on_data(
        &mut self,
        peer: PeerId,
        key: u64,
        offset: usize,
        payload: Payload<'_>,
        outbox: &mut Outbox,
    ) -> Flow {
        let frames = self.data_frames.get_or_default(peer);
        *frames = frames.wrapping_add(1);
        let Some(transfer) = self.from(peer, key) else { return Flow::Continue };
        if let Some(due) = transfer.advance(&(offset..offset + payload.len())) {
            let bytes = payload.skip(due.start - offset).take(due.len());
            transfer.has_failed_to_unpack |= !transfer.buffer.write(due.start, bytes);
        }
        self.finish_if_complete(key, outbox)
    }

    pub fn place_data(&mut self, peer: PeerId, key: u64, piece: Range<usize>) -> Option<Placement> {
        let transfer = self.from(peer, key)?;
        if piece.is_empty() || piece.start < transfer.front.start || piece.end > transfer.front.end {
            return None;
        }
        let placement = transfer.buffer.placement(piece)?;
        transfer.placing += 1;
        Some(placement)
    }

    pub fn on_placed_data(&mut self, peer: PeerId, key: u64, piece: Range<usize>, outbox: &mut Outbox) {
        if let Some(transfer) = self.from(peer, key) {
            transfer.placing = transfer.placing.saturating_sub(1);
            transfer.advance(&piece);
            self.finish_if_complete(key, outbox);
        }
    }

    /// The sender has put the front half.
    pub fn on_put(&mut self, peer: PeerId, key: u64, outbox: &mut Outbox) {
        if let Some(transfer) = self.from(peer, key).filter(|transfer| transfer.our_key.is_some()) {
            transfer.front.start = transfer.front.end;
            self.finish_if_complete(key, outbox);
        }
    }

    fn finish_if_complete(&mut self, key: u64, outbox: &mut Outbox) -> Flow {
        if !self.transfers.get(key).is_some_and(|transfer| transfer.is_complete()) {
            return Flow::Continue;
        }
        self.complete.push_back(key);
        outbox.is_work_due = true;
        Flow::Pause
    }

    /// Ends the receives of the transfers that are complete, and says whether there were any.
    pub fn finish_complete(&mut self, bml: &mut Bml, receiver: &mut Receiver, outbox: &mut Outbox) -> bool {
        let any = !self.complete.is_empty();
        while let Some(key) = self.complete.pop_front() {
            let Some(transfer) = self.transfers.remove(key) else { continue };
            if let Some(key) = &transfer.our_key {
                bml.deregister(transfer.peer, key);
            }
            if transfer.needs_done {
                outbox.queue_control(transfer.peer, Control::Done { send: transfer.send });
            }
            if let Some((began, protocol)) = transfer.timed {
                self.tuner.record(transfer.length, protocol, began, (self.clock)());
                if self.transfers.is_empty() {
                    self.tuner.pause();
                }
            }
            finish_receive(
                transfer.receive,
                transfer.has_failed_to_unpack.then_some(Failure::Packing),
                receiver,
                outbox,
            );
        }
        any
    }

    /// Does one transfer's share of copying, or else looks for senders that are away.
    pub fn progress(&mut self, bml: &mut Bml, outbox: &mut Outbox) -> bool {
        let Some(key) = self.copies.pop_front() else { return self.fetch_from_absent_senders(bml, outbox) };
        if let Some(transfer) = self.transfers.get(key)
            && let Some(mut endpoint) = bml.endpoint(transfer.peer)
        {
            copy_halves(key, transfer, &mut endpoint, outbox);
            self.finish_if_complete(key, outbox);
        }
        true
    }

    /// Fetches the rest of each streamed message whose sender has fallen silent.
    fn fetch_from_absent_senders(&mut self, bml: &mut Bml, outbox: &mut Outbox) -> bool {
        let now = (self.clock)();
        if now < self.next_look {
            return false;
        }
        self.next_look = now + AWAY_NS;
        let mut worked = false;
        for (key, transfer) in self.transfers.iter_mut() {
            let frames = Some(self.data_frames.get(transfer.peer).copied().unwrap_or(0));
            let is_silent = std::mem::replace(&mut transfer.frames_seen, frames) == frames;
            if !is_silent || transfer.their_key.is_none() || transfer.needs_done {
                continue;
            }
            let Some(mut endpoint) = bml.endpoint(transfer.peer) else { continue };
            let Some(mut rail) = endpoint.single_copy() else { continue };
            if !transfer.buffer.is_contiguous() {
                self.bounce.resize(BOUNCE, 0);
            }
            // If this fails, the sender has finished streaming after all, or soon will.
            transfer.front = transfer.fetch(transfer.front.clone(), &mut rail, &mut self.bounce);
            transfer.needs_done = true;
            transfer.timed = None;
            if transfer.is_complete() {
                self.complete.push_back(key);
                outbox.is_work_due = true;
            }
            worked = true;
        }
        worked
    }

    /// Drops the transfers from a peer that has been closed.
    pub fn forget(&mut self, peer: PeerId, bml: &mut Bml) {
        for key in self.transfers.keys_where(|transfer| transfer.peer == peer) {
            if let Some(key) = self.transfers.remove(key).and_then(|transfer| transfer.our_key) {
                bml.deregister(peer, &key);
            }
        }
        self.data_frames.remove(peer);
    }
}

/// Ends a receive whose data has all come, perhaps from outside this process.
pub fn finish_receive(key: u64, failure: Option<Failure>, receiver: &mut Receiver, outbox: &mut Outbox) {
    let Some(receive) = receiver.receives.get(key) else { return };
    let mut outcome = receive.head.outcome;
    receive.buffer.mark_written(outcome.length);
    outcome.failure = failure.or(outcome.failure);
    receiver.finish(key, outcome, outbox);
}

/// Leaves the back half to this end. With [`Protocol::Direct`] it asks the sender to put the front half.
fn split(
    key: u64,
    transfer: &mut Transfer,
    into: *mut [u8],
    protocol: Protocol,
    endpoint: &mut Endpoint<'_>,
    outbox: &mut Outbox,
) {
    // The halves meet at a page's edge, so that the two ends never write one line or pin one page.
    let start = into.addr();
    let middle = (start + transfer.length / 2) / PAGE * PAGE - start;
    if protocol == Protocol::Direct
        && let Some(front) = transfer.buffer.region(0..middle)
        && let Some(mut rail) = endpoint.single_copy()
    {
        // SAFETY: the buffer is the receive's, and the key is taken back before that ends.
        transfer.our_key = unsafe { rail.register(front).inspect(|key| rail.allow_put(key)) };
    }
    let middle = if transfer.our_key.is_some() { middle } else { 0 };
    transfer.front = 0..middle;
    transfer.back = middle..transfer.length;
    transfer.needs_done = true;
    if transfer.our_key.is_some() {
        outbox.queue_control(transfer.peer, transfer.accept(key, 0..middle, transfer.our_key));
    }
}

/// Whatever cannot be copied is asked for in frames.
fn copy_halves(key: u64, transfer: &mut Transfer, endpoint: &mut Endpoint<'_>, outbox: &mut Outbox) {
    // The endpoint may have fallen back to the network meanwhile.
    let Some(mut rail) = endpoint.single_copy() else {
        return outbox.queue_control(transfer.peer, transfer.accept(key, transfer.back.clone(), None));
    };
    let mut copy = |transfer: &mut Transfer, half: Range<usize>, rail: &mut _| {
        let missing = transfer.fetch(half, rail, &mut []);
        if !missing.is_empty() {
            outbox.queue_control(transfer.peer, transfer.accept(key, missing.clone(), None));
        }
        missing
    };
    transfer.back = copy(transfer, transfer.back.clone(), &mut rail);
    // A sender that hasn't begun its half by now is busy or away.
    if !transfer.front.is_empty() && transfer.our_key.take_if(|key| rail.revoke(key)).is_some() {
        transfer.front = copy(transfer, transfer.front.clone(), &mut rail);
    }
}
