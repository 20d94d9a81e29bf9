//! The sender's side: eager messages, offers, and the data that receivers ask for.

use crate::engine::{Chore, Core, SEND};
use crate::peers::Link;
use crate::wire::{self, Control};
use crate::{
    Buffer, Completion, Engine, Envelope, Failure, Handle, Mode, Outcome, Started, Token, credit, invitation,
};
use std::ops::Range;
use weftline_bml::store::{Store, Stored};
use weftline_btl::{Key, Module, PeerId, Put, Sent};
use zerocopy::IntoBytes;

/// Small enough to stay in the first-level cache between packing and sending.
const BOUNCE: usize = 16 << 10;
/// The pieces that one peer is sent before the others, and the inbox, get a turn.
const TURN: usize = 16;
/// A receiver asks for a put, and for each half in frames if its own copy fails.
const MOST_ACCEPTS: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    /// Paid for, and announced if synchronous. This many bytes have left, unless the envelope hasn't.
    Eager(Option<usize>),
    /// The next word is the receiver's.
    Awaiting,
    /// A module that matches has it.
    Offloaded,
    /// Complete but for frames that the module is still reading.
    Draining,
    Ended(Outcome),
}

pub(crate) struct Outgoing {
    pub peer: PeerId,
    envelope: Envelope,
    buffer: Buffer,
    token: Token,
    mode: Mode,
    stage: Stage,
    key: Option<Key>,
    posted: u32,
    accepts: u8,
    retracting: bool,
    /// How the receiver ended it, if that came before its last piece had left.
    answer: Option<Option<Failure>>,
    /// A buffered send's copy, which `buffer` points into; or packed bytes, with their place in the message.
    staging: Option<(Stored, Range<usize>)>,
}

/// A range that a receiver has asked for.
pub(crate) struct Job {
    send: u64,
    transfer: u64,
    range: Range<usize>,
    key: Option<Key>,
    last: bool,
}

/// How far one step of sending got.
enum Step {
    Moved,
    Blocked,
    /// This send or job is off its queue's head.
    Finished,
    /// The same, and the send is complete.
    Completed(u64, Option<Failure>),
    Broken,
}

impl Outgoing {
    pub fn is_pending(&self) -> bool {
        !matches!(self.stage, Stage::Ended(_))
    }

    /// At most `most` bytes from `offset`. Packed bytes are kept, since packing cannot go back.
    fn piece(&mut self, offset: usize, most: usize, store: &mut Store) -> Option<&[u8]> {
        let end = self.buffer.len().min(offset + most);
        if offset == end || self.buffer.region(0..0).is_some() {
            return self.buffer.bytes(offset..end).or(Some(&[]));
        }
        let (stored, held) =
            self.staging.get_or_insert_with(|| (store.take(BOUNCE.min(self.buffer.len())), 0..0));
        if offset == held.end {
            *held = offset..offset + self.buffer.read(offset, stored.bytes());
        }
        held.contains(&offset).then(|| &stored.bytes()[offset - held.start..end.min(held.end) - held.start])
    }
}

fn send_control(module: &mut dyn Module, peer: PeerId, control: &Control) -> bool {
    let (header, body) = control.encode();
    module.send(peer, &header, body.as_ref().map_or(&[], IntoBytes::as_bytes)) == Sent::Done
}

impl Engine {
    /// Sends a standard message if that can be done on the spot, which is the common case for small ones.
    #[inline(always)]
    pub fn try_send(&mut self, peer: PeerId, envelope: Envelope, bytes: &[u8]) -> bool {
        let Some(link) = self.core.peers.link(peer) else { return false };
        let cost = credit::cost(bytes.len());
        let sent = bytes.len() <= link.whole
            && cost <= link.credit
            && link.backlog.is_empty()
            && self.modules[link.carrier].send(peer, &wire::eager(envelope, bytes.len()), bytes)
                == Sent::Done;
        if sent {
            link.credit -= cost;
            self.tell_hooks(peer, envelope, bytes.len());
        }
        sent
    }

    #[inline(always)]
    fn tell_hooks(&mut self, peer: PeerId, envelope: Envelope, length: usize) {
        #[inline(never)]
        fn tell(Engine { modules, core }: &mut Engine, peer: PeerId, envelope: Envelope, length: usize) {
            let Some(link) = core.peers.link(peer) else { return };
            let rail = link
                .matcher
                .is_none()
                .then(|| modules[link.carrier].rail_in_use(peer))
                .flatten()
                .unwrap_or(link.rail);
            core.hooks.sent(peer, envelope, length, rail);
        }
        if !self.core.hooks.is_empty() {
            tell(self, peer, envelope, length);
        }
    }

    /// Begins a send.
    pub fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        buffer: Buffer,
        mode: Mode,
        token: Token,
    ) -> Started {
        if !self.touch(peer) {
            return Started::Done(Outcome::failed(Failure::Stale));
        }
        let whole = buffer.bytes(0..buffer.len()).filter(|_| mode != Mode::Synchronous);
        let done = Started::Done(Outcome::of(envelope, buffer.len()));
        if whole.is_some_and(|bytes| self.try_send(peer, envelope, bytes)) {
            return done;
        }
        let core = &mut self.core;
        let Some(matcher) = core.peers.live(peer).map(|link| link.matcher) else {
            return Started::Done(Outcome::failed(Failure::Lost(peer)));
        };
        if matcher.is_some_and(|index| {
            !core.offload.matchers[index].bounds().allow(envelope.context, envelope.tag, buffer.len())
        }) {
            return Started::Done(Outcome::failed(Failure::Bounds));
        }
        let stage = if matcher.is_some() { Stage::Offloaded } else { Stage::Queued };
        let mut send = Outgoing {
            peer,
            envelope,
            buffer,
            token: None,
            mode,
            stage,
            key: None,
            posted: 0,
            accepts: 0,
            retracting: false,
            answer: None,
            staging: None,
        };
        let needs_copy = mode == Mode::Buffered || (matcher.is_some() && buffer.region(0..0).is_none());
        if needs_copy && !copy_for_later(&mut send, &mut core.store) {
            return Started::Done(Outcome::failed(Failure::Packing));
        }
        let (bytes, key) = (send.buffer.region(0..buffer.len()), core.sends.insert(send));
        match matcher.zip(bytes) {
            Some((index, bytes)) => {
                let (matcher, synchronous) = (&mut core.offload.matchers[index], mode == Mode::Synchronous);
                // SAFETY: the send ends only when the module says so, or has quiesced the peer.
                if unsafe { matcher.send(peer, envelope, bytes, synchronous, key) } {
                    core.finish_send(key, None);
                }
            }
            None => core.peers.rouse(peer).into_iter().for_each(|link| link.backlog.push_back(key)),
        }
        self.tell_hooks(peer, envelope, buffer.len());
        self.serve();
        if mode == Mode::Buffered {
            return done;
        }
        // The token is attached only now, so that a send that has ended already is reported just once.
        match self.core.sends.get(key).filter(|send| send.is_pending()) {
            Some(send) => send.token = token,
            None => return self.core.take_send(key).map_or(done, Started::Done),
        }
        Started::Pending(Handle(key | SEND))
    }

    /// Sends what is queued for one peer. Says whether anything moved, and whether nothing is left.
    pub(crate) fn pump(&mut self, peer: PeerId) -> (bool, bool) {
        let core = &mut self.core;
        let Some(link) = core.peers.live(peer) else { return (false, true) };
        let module = &mut *self.modules[link.carrier];
        let mut moved = false;
        while link.control.front().is_some_and(|control| send_control(module, peer, control)) {
            link.control.pop_front();
            moved = true;
        }
        for jobs in [false, true] {
            let mut pieces = 0;
            while let Some(link) = core.peers.live(peer).filter(|_| !jobs || pieces < TURN) {
                let head =
                    if jobs { link.jobs.front().map(|job| job.send) } else { link.backlog.front().copied() };
                let Some(key) = head else { break };
                let step = match core.sends.get(key).filter(|send| send.is_pending()) {
                    None => Step::Finished,
                    Some(send) if jobs => advance_job(send, link, module, &mut core.store),
                    Some(send) => advance_envelope(key, send, link, module, &mut core.store),
                };
                if matches!(step, Step::Finished | Step::Completed(..)) {
                    _ = if jobs {
                        link.jobs.pop_front().is_some()
                    } else {
                        link.backlog.pop_front().is_some()
                    };
                }
                match step {
                    Step::Blocked => break,
                    Step::Broken => {
                        core.abandon(peer, "a message to it could not be packed");
                        break;
                    }
                    Step::Completed(key, failure) => core.finish_send(key, failure),
                    Step::Moved | Step::Finished => {}
                }
                (moved, pieces) = (true, pieces + 1);
            }
        }
        let Some(link) = core.peers.live(peer) else { return (moved, true) };
        link.busy = !(link.control.is_empty() && link.backlog.is_empty() && link.jobs.is_empty());
        (moved, !link.busy)
    }
}

fn copy_for_later(send: &mut Outgoing, store: &mut Store) -> bool {
    let mut copy = store.take_fixed(send.buffer.len());
    let mut offset = 0;
    while offset < send.buffer.len() {
        match send.buffer.read(offset, &mut copy.bytes()[offset..]) {
            0 => return false,
            length => offset += length,
        }
    }
    let (stored, _) = send.staging.insert((copy, 0..0));
    // SAFETY: the copy is on the heap, and the send keeps it unchanged until it ends.
    send.buffer = unsafe { Buffer::contiguous(stored.bytes().as_ptr(), offset) };
    true
}

/// Moves the send at the head of the backlog one frame on.
fn advance_envelope(
    key: u64,
    send: &mut Outgoing,
    link: &mut Link,
    module: &mut dyn Module,
    store: &mut Store,
) -> Step {
    let (peer, envelope, length) = (send.peer, send.envelope, send.buffer.len());
    let Stage::Eager(sent) = send.stage else {
        let eager = length <= link.eager;
        // Only if it all leaves now: a receiver can fetch an offered message while we are away, but not this.
        let invited = invitation::applies(length, link.eager)
            && link.invitations.take(length)
            && module.has_room(peer, length);
        if (eager || invited) && credit::cost(length) <= link.credit {
            if send.mode == Mode::Synchronous && !send_control(module, peer, &Control::Sync { send: key }) {
                return Step::Blocked;
            }
            link.credit -= credit::cost(length);
            send.stage = Stage::Eager(None);
            return Step::Moved;
        }
        if eager && credit::cost(length) <= link.patience {
            return Step::Blocked;
        }
        if let Some(region) = send.buffer.region(0..length).filter(|_| length > 0 && send.key.is_none()) {
            // SAFETY: the key is taken back when the send ends, before any peer's get could still succeed.
            send.key = unsafe { module.register(peer, region) };
        }
        if !send_control(module, peer, &Control::Offer { envelope, length, send: key, key: send.key }) {
            return Step::Blocked;
        }
        send.stage = Stage::Awaiting;
        return Step::Finished;
    };
    let (header, offset) = sent.map_or((wire::eager(envelope, length), 0), |offset| (wire::more(), offset));
    let most = if length <= link.whole { length } else { module.piece(peer, length) };
    let Some(piece) = send.piece(offset, most, store) else { return Step::Broken };
    if module.send(peer, &header, piece) != Sent::Done {
        return Step::Blocked;
    }
    let sent = offset + piece.len();
    send.stage = if sent < length { Stage::Eager(Some(sent)) } else { Stage::Awaiting };
    match send.stage {
        Stage::Eager(_) => Step::Moved,
        _ if send.mode == Mode::Synchronous && send.answer.is_none() => {
            link.control.extend(send.retracting.then_some(Control::Retract { envelope, send: key }));
            Step::Finished
        }
        _ => Step::Completed(key, send.answer.flatten()),
    }
}

/// Moves the job at the head of the queue one put or one frame on.
fn advance_job(send: &mut Outgoing, link: &mut Link, module: &mut dyn Module, store: &mut Store) -> Step {
    let Some(job) = link.jobs.front_mut() else { return Step::Blocked };
    let peer = send.peer;
    if let (Some(key), Some(bytes)) = (job.key.take(), send.buffer.bytes(job.range.clone())) {
        let placed = Control::Placed { transfer: job.transfer };
        match module.put(peer, &key, bytes) {
            Put::Done if !send_control(module, peer, &placed) => link.control.push_back(placed),
            Put::Done | Put::Revoked => {}
            Put::Refused => return Step::Moved,
        }
        return Step::Finished;
    }
    let most = module.piece(peer, send.buffer.len()).min(job.range.len());
    let contiguous = send.buffer.region(0..0).is_some();
    let Some(piece) = send.piece(job.range.start, most, store) else { return Step::Broken };
    let (header, length) = (wire::data(job.transfer, job.range.start), piece.len());
    let sent = if contiguous {
        // SAFETY: a send doesn't end while it counts posted frames, unless its peer has been quiesced.
        unsafe { module.post(peer, &header, piece, job.send) }
    } else {
        module.send(peer, &header, piece)
    };
    match sent {
        Sent::Retry => return Step::Blocked,
        Sent::Posted => send.posted += 1,
        Sent::Done => {}
    }
    job.range.start += length;
    match job.range.is_empty() {
        true if job.last => Step::Completed(job.send, None),
        true => Step::Finished,
        false => Step::Moved,
    }
}

impl Core {
    /// A send of ours that `peer` has the right to name.
    fn send_to(&mut self, peer: PeerId, key: u64) -> Option<&mut Outgoing> {
        self.sends.get(key).filter(|send| send.peer == peer && send.is_pending())
    }

    /// False if the receiver asks for what it cannot have.
    pub fn accepted(
        &mut self,
        peer: PeerId,
        send: u64,
        transfer: u64,
        range: Range<usize>,
        key: Option<Key>,
        last: bool,
    ) -> bool {
        let Some(outgoing) = self.send_to(peer, send).filter(|send| send.stage == Stage::Awaiting) else {
            return true;
        };
        outgoing.accepts = outgoing.accepts.saturating_add(1);
        let fair =
            !range.is_empty() && range.end <= outgoing.buffer.len() && outgoing.accepts <= MOST_ACCEPTS;
        if let Some(link) = self.peers.rouse(peer).filter(|_| fair) {
            link.jobs.push_back(Job { send, transfer, range, key, last });
        }
        fair
    }

    /// The receiver has taken the message, or else has dropped it.
    pub fn answered(&mut self, peer: PeerId, key: u64, taken: bool) {
        let Some(send) = self.send_to(peer, key).filter(|send| taken || send.accepts == 0) else { return };
        let failure =
            (!taken).then_some(if send.retracting { Failure::Cancelled } else { Failure::Declined(peer) });
        match send.stage {
            Stage::Awaiting => self.finish_send(key, failure),
            // A synchronous message can be answered while its later pieces are still here.
            _ => send.answer = Some(failure),
        }
    }

    pub fn frame_finished(&mut self, peer: PeerId, key: u64) {
        let Some(send) = self.send_to(peer, key) else { return };
        send.posted = send.posted.saturating_sub(1);
        if send.stage == Stage::Draining {
            self.finish_send(key, None);
        }
    }

    pub fn cancel_send(&mut self, key: u64) {
        let Some(send) = self.sends.get(key) else { return };
        match send.stage {
            Stage::Queued => self.finish_send(key, Some(Failure::Cancelled)),
            Stage::Awaiting if send.accepts == 0 && !send.retracting => {
                send.retracting = true;
                self.peers.tell(send.peer, Control::Retract { envelope: send.envelope, send: key });
            }
            // The receiver is asked once it has the whole message.
            Stage::Eager(_) => send.retracting = true,
            _ => {}
        }
    }

    /// With a failure, the module must be reading none of its frames.
    pub fn finish_send(&mut self, key: u64, failure: Option<Failure>) {
        let Some(send) = self.sends.get(key) else { return };
        if send.posted > 0 && failure.is_none() {
            return send.stage = Stage::Draining;
        }
        // Chores are done before the caller next has control.
        self.chores.extend(send.key.take().map(|key| Chore::Deregister(send.peer, key)));
        let outcome = Outcome { failure, ..Outcome::of(send.envelope, send.buffer.len()) };
        send.stage = Stage::Ended(outcome);
        if send.mode == Mode::Buffered {
            return self.chores.push_back(Chore::Discard { send: key });
        }
        send.staging.take().into_iter().for_each(|(stored, _)| self.store.give_back(stored));
        if let Some(token) = send.token {
            self.sends.remove(key);
            self.completions.push_back(Completion { token, outcome });
        }
    }

    #[inline]
    pub fn take_send(&mut self, key: u64) -> Option<Outcome> {
        match self.sends.get(key).map(|send| send.stage) {
            Some(Stage::Ended(outcome)) => self.sends.remove(key).map(|_| outcome),
            Some(_) => None,
            None => Some(Outcome::failed(Failure::Stale)),
        }
    }
}
