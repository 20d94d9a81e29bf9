//! The sends that have not been taken, and how each ends.

use super::request::{Send, Stage};
use crate::outbox::Outbox;
use crate::records::{Record, Records};
use crate::types::{Failure, Mode, Outcome, SEND};
use crate::wire::{Accept, Control, Source};
use weftline_bml::Bml;
use weftline_bml::store::Store;
use weftline_btl::PeerId;

/// A receiver asks for a put, and for each half in frames if its own copy fails.
const MOST_ACCEPTS: u8 = 3;

#[derive(Default)]
pub struct Sends {
    pub all: Records<Send, SEND>,
    /// The memory for copies and for packing.
    pub store: Store,
    /// The sends whose keys are to be taken back.
    releasing: Vec<u64>,
}

impl Sends {
    /// A send that `peer` has the right to name.
    fn to(&mut self, peer: PeerId, key: u64) -> Option<&mut Record<Send>> {
        self.all.get(key).filter(|send| send.peer == peer && send.is_pending())
    }

    /// Whether to serve a range. `None` if the receiver asks for what it cannot have.
    pub fn accept(&mut self, peer: PeerId, accept: &Accept) -> Option<bool> {
        let Some(send) = self.to(peer, accept.send).filter(|send| send.stage == Stage::AwaitingReceiver)
        else {
            return Some(false);
        };
        send.accepts = send.accepts.saturating_add(1);
        let is_inside = !accept.range.is_empty() && accept.range.end <= send.buffer.len();
        (is_inside && send.accepts <= MOST_ACCEPTS).then_some(true)
    }

    /// The receiver has taken the message, or else has dropped it.
    pub fn answer(&mut self, peer: PeerId, key: u64, is_taken: bool, outbox: &mut Outbox) {
        let Some(send) = self.to(peer, key).filter(|send| is_taken || send.accepts == 0) else { return };
        let refusal = if send.is_cancelling { Failure::Cancelled } else { Failure::Declined(peer) };
        let failure = (!is_taken).then_some(refusal);
        match send.stage {
            Stage::AwaitingReceiver => self.finish(key, failure, outbox),
            // A synchronous message can be answered while its later pieces are still here.
            _ => send.early_answer = Some(failure),
        }
    }

    pub fn finish_post(&mut self, peer: PeerId, key: u64, outbox: &mut Outbox) {
        let Some(send) = self.to(peer, key) else { return };
        send.posted_frames = send.posted_frames.saturating_sub(1);
        if send.stage == Stage::Draining {
            self.finish(key, None, outbox);
        }
    }

    /// The send's region is no longer read. Unless we took it back, that is because the receiver has fetched it.
    pub fn finish_release(&mut self, key: u64, outbox: &mut Outbox) {
        let Some(send) = self.all.get(key).filter(|send| send.is_pending()) else { return };
        send.source = Source::Stream;
        let failure = if let Stage::Releasing(failure) = send.stage { failure } else { None };
        self.finish(key, failure, outbox);
    }

    pub fn cancel(&mut self, key: u64, outbox: &mut Outbox) {
        let Some(send) = self.all.get(key) else { return };
        match send.stage {
            Stage::Queued => self.finish(key, Some(Failure::Cancelled), outbox),
            Stage::AwaitingReceiver if send.accepts == 0 && !send.is_cancelling => {
                send.is_cancelling = true;
                outbox.queue_control(send.peer, Control::Retract { envelope: send.envelope, send: key });
            }
            // The receiver is asked once it has the whole message.
            Stage::Eager(_) => send.is_cancelling = true,
            _ => {}
        }
    }

    /// Ends a send as soon as nothing reads its buffer. With a failure, none of its frames may be posted.
    pub fn finish(&mut self, key: u64, failure: Option<Failure>, outbox: &mut Outbox) {
        let Some(send) = self.all.get(key) else { return };
        if send.posted_frames > 0 && failure.is_none() {
            send.stage = Stage::Draining;
            return;
        }
        if send.source != Source::Stream {
            send.stage = Stage::Releasing(failure);
            self.releasing.push(key);
            outbox.is_work_due = true;
            return;
        }
        let outcome = Outcome { failure, ..Outcome::of(send.envelope, send.buffer.len()) };
        send.stage = Stage::Ended;
        if let Some((stored, _)) = send.staging.take() {
            self.store.give_back(stored);
        }
        let is_buffered = send.mode == Mode::Buffered;
        outbox.completions.extend(self.all.finish(key, outcome));
        // Nobody will ask after it.
        if is_buffered {
            self.all.remove(key);
        }
    }

    pub fn has_keys_to_release(&self) -> bool {
        !self.releasing.is_empty()
    }

    pub fn release_keys(&mut self, bml: &mut Bml, outbox: &mut Outbox) {
        while let Some(key) = self.releasing.pop() {
            let Some(send) = self.all.get(key) else { continue };
            let is_free = match send.source {
                Source::Stream => true,
                Source::Region(region) => {
                    bml.endpoint(send.peer).is_none_or(|mut endpoint| endpoint.release(region))
                }
                Source::SingleCopy(key) => {
                    bml.deregister(send.peer, &key);
                    true
                }
            };
            if is_free {
                self.finish_release(key, outbox);
            }
        }
    }

    /// The outcome of a send that has ended.
    #[inline]
    pub fn take(&mut self, key: u64) -> Option<Outcome> {
        match self.all.get(key).map(|send| send.stage) {
            Some(Stage::Ended) => self.all.remove(key),
            Some(_) => None,
            None => Some(Outcome::failed(Failure::Stale)),
        }
    }

    pub fn any_pending(&self, mut is_wanted: impl FnMut(PeerId) -> bool) -> bool {
        self.all.iter().any(|send| send.is_pending() && is_wanted(send.peer))
    }
}
