//! The frames of one send: an eager message or an offer, and then the data that the receiver asks for.

use super::request::{Send, Stage};
use crate::credit::{self, Credit};
use crate::invitation::{self, Invitations};
use crate::matcher;
use crate::outbox::{Outbox, send_control};
use crate::rendezvous::SMALLEST_DIRECT;
use crate::types::{Failure, Mode};
use crate::wire::{self, Accept, Control, Source};
use std::ops::Range;
use weftline_bml::store::Store;
use weftline_bml::{Access, Endpoint};
use weftline_btl::{Header, Packed, Put, Sent};
use weftline_opal::crowd;

/// What may be sent to one peer without waiting for a receive.
#[derive(Default)]
pub struct Allowance {
    /// The longest eager message.
    pub eager: usize,
    /// The longest that is one frame.
    pub one_frame: usize,
    pub credit: Credit,
    pub invitations: Invitations,
}

/// How far one step of sending got.
pub enum Step {
    Moved,
    Blocked,
    /// This envelope or range is off its queue's head.
    Sent,
    /// The same, and the send is complete.
    Completed(Option<Failure>),
    PackingFailed,
}

/// Moves the send at the head of a peer's backlog one frame on.
pub fn advance_envelope(
    key: u64,
    send: &mut Send,
    allowance: &mut Allowance,
    endpoint: &mut Endpoint<'_>,
    store: &mut Store,
    outbox: &mut Outbox,
) -> Step {
    let Stage::Eager(sent) = send.stage else { return choose_protocol(key, send, allowance, endpoint) };
    let (envelope, length) = (send.envelope, send.buffer.len());
    let first = wire::eager(matcher::key(envelope.context, envelope.tag), envelope.rank, length);
    let header = if sent.is_none() { first } else { wire::more() };
    let offset = sent.unwrap_or(0);
    let most = if length <= allowance.one_frame { length } else { endpoint.piece(length) };
    let sent = match send_piece(send, &header, offset..length.min(offset + most), endpoint, store) {
        Ok(piece) => offset + piece,
        Err(step) => return step,
    };
    if sent < length {
        send.stage = Stage::Eager(Some(sent));
        return Step::Moved;
    }
    send.stage = Stage::AwaitingReceiver;
    if send.mode != Mode::Synchronous || send.early_answer.is_some() {
        return Step::Completed(send.early_answer.flatten());
    }
    if send.is_cancelling {
        outbox.queue_control(send.peer, Control::Retract { envelope, send: key });
    }
    Step::Sent
}

/// Sends a copy of as much of `range` as makes one frame, and says how much that was.
fn send_piece(
    send: &mut Send,
    header: &Header,
    range: Range<usize>,
    endpoint: &mut Endpoint<'_>,
    store: &mut Store,
) -> Result<usize, Step> {
    if !send.buffer.is_contiguous()
        && send.staging.is_none()
        && range.start == send.packed
        && !range.is_empty()
    {
        match send.buffer.send_packed(range.clone(), header, endpoint) {
            Packed::Sent(0) => return Err(Step::PackingFailed),
            Packed::Sent(length) => {
                send.packed += length;
                return Ok(length);
            }
            Packed::Retry => return Err(Step::Blocked),
            Packed::Unsupported => {}
        }
    }
    let piece = send.piece(range.start, range.len(), store).ok_or(Step::PackingFailed)?;
    if endpoint.send(header, piece) { Ok(piece.len()) } else { Err(Step::Blocked) }
}

fn choose_protocol(
    key: u64,
    send: &mut Send,
    allowance: &mut Allowance,
    endpoint: &mut Endpoint<'_>,
) -> Step {
    let length = send.buffer.len();
    let cost = credit::cost(length);
    let is_small = length <= allowance.eager && !is_better_pulled(send, endpoint);
    // Only if it all leaves now: a receiver can fetch an offered message while we are away, but not this.
    let is_invited = invitation::applies(length, allowance.eager)
        && allowance.invitations.take(length)
        && endpoint.has_room(length);
    if (is_small || is_invited) && allowance.credit.covers(cost) {
        if send.mode == Mode::Synchronous && !send_control(endpoint, &Control::Sync { send: key }) {
            return Step::Blocked;
        }
        allowance.credit.spend(cost);
        send.stage = Stage::Eager(None);
        return Step::Moved;
    }
    if is_small && allowance.credit.will_cover(cost) {
        return Step::Blocked;
    }
    if send.source == Source::Stream {
        send.source = register(key, send, endpoint);
    }
    if !send_control(
        endpoint,
        &Control::Offer { envelope: send.envelope, length, send: key, source: send.source },
    ) {
        return Step::Blocked;
    }
    send.stage = Stage::AwaitingReceiver;
    Step::Sent
}

/// Where ranks share cores, the two copies of an eager message cannot overlap, so the receiver's one costs less.
fn is_better_pulled(send: &Send, endpoint: &mut Endpoint<'_>) -> bool {
    send.mode == Mode::Unbuffered
        && send.buffer.len() >= SMALLEST_DIRECT
        && crowd::is_surely_crowded()
        && endpoint.single_copy().is_some_and(|mut rail| rail.can_get())
}

/// Lets the receiver fetch contiguous data without another call of ours.
fn register(key: u64, send: &Send, endpoint: &mut Endpoint<'_>) -> Source {
    let Some(data) = send.buffer.region(0..send.buffer.len()).filter(|data| !data.is_empty()) else {
        return Source::Stream;
    };
    // SAFETY: a send does not end before its key has been taken back.
    unsafe {
        match endpoint.single_copy() {
            Some(mut rail) => rail.register(data).map_or(Source::Stream, Source::SingleCopy),
            None => Source::Region(endpoint.register(data, Access::ReadOnce, key)),
        }
    }
}

/// Moves the range at the head of a peer's queue one put or one frame on.
pub fn advance_range(
    accept: &mut Accept,
    send: &mut Send,
    endpoint: &mut Endpoint<'_>,
    store: &mut Store,
    outbox: &mut Outbox,
) -> Step {
    if let Some(key) = accept.key.take()
        && let Some(bytes) = send.buffer.bytes(accept.range.clone())
        && let Some(mut rail) = endpoint.single_copy()
    {
        let placed = Control::Placed { transfer: accept.transfer };
        match rail.put(&key, bytes) {
            Put::Done if !send_control(endpoint, &placed) => outbox.queue_control(send.peer, placed),
            Put::Done | Put::Revoked => {}
            Put::Refused => return Step::Moved,
        }
        return Step::Sent;
    }
    let most = endpoint.piece(send.buffer.len()).min(accept.range.len());
    let range = accept.range.start..accept.range.start + most;
    let header = wire::data(accept.transfer, range.start);
    if let Some(piece) = send.buffer.bytes(range.clone()) {
        // SAFETY: a send doesn't end while it counts posted frames, unless its peer has been closed.
        match unsafe { endpoint.post(&header, piece, accept.send) } {
            Sent::Retry => return Step::Blocked,
            Sent::Posted => send.posted_frames += 1,
            Sent::Done => {}
        }
        accept.range.start = range.end;
    } else {
        match send_piece(send, &header, range, endpoint, store) {
            Ok(length) => accept.range.start += length,
            Err(step) => return step,
        }
    }
    match accept.range.is_empty() {
        true if accept.is_last => Step::Completed(None),
        true => Step::Sent,
        false => Step::Moved,
    }
}
