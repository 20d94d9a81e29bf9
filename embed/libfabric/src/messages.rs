//! Sends, receives and peeks, as the engine's.
//!
//! A tag is the engine's match key, and completion data is its envelope's rank. Two bits of the key are the provider's.

use crate::completions::Failed;
use crate::endpoint::Session;
use crate::flags::*;
use crate::pieces::Pieces;
use crate::requests::{LARGEST_INJECT, MOST_INJECTED, Operation};
use crate::sys::fi_cq_tagged_entry;
use std::ffi::c_void;
use weftline::raw::matcher::{envelope, key};
use weftline::raw::{Buffer, Message, Mode, Outcome, Pattern, PeerId, Room, Started};

pub const UNTAGGED: u64 = 1 << 63;
const HAS_DATA: u64 = 1 << 62;
pub const TAG_BITS: u64 = HAS_DATA - 1;

#[inline(always)]
pub fn pattern(key: u64, ignore: u64, source: Option<PeerId>) -> Pattern {
    Pattern::masked(key, ignore & TAG_BITS | HAS_DATA, source)
}

#[inline(always)]
pub fn entry(Operation { context, sort, .. }: Operation) -> fi_cq_tagged_entry {
    fi_cq_tagged_entry { op_context: context, flags: sort, ..Default::default() }
}

#[inline(always)]
fn entry_of_message(operation: Operation, outcome: &Outcome, start: *mut c_void) -> fi_cq_tagged_entry {
    let key = key(outcome.context, outcome.tag);
    let flags = operation.sort | if key & HAS_DATA != 0 { FI_REMOTE_CQ_DATA } else { 0 };
    fi_cq_tagged_entry {
        flags,
        len: outcome.length,
        buf: start,
        data: outcome.rank.into(),
        tag: key & TAG_BITS,
        ..entry(operation)
    }
}

impl Session<'_> {
    #[inline(always)]
    pub fn send(&mut self, operation: Operation, pieces: Pieces, to: u64, key: u64, data: u64) -> Result {
        let (peer, flags) = (self.peer(to)?, operation.flags);
        let envelope = if flags & FI_REMOTE_CQ_DATA != 0 {
            envelope(key | HAS_DATA, data as u32)
        } else {
            envelope(key, 0)
        };
        let mode = if flags & FI_MATCH_COMPLETE != 0 { Mode::Synchronous } else { Mode::Standard };
        require(flags & FI_INJECT == 0 || pieces.length <= LARGEST_INJECT, Error::TOO_LONG)?;
        if mode == Mode::Standard
            && pieces.as_bytes().is_some_and(|bytes| self.endpoint.engine().try_send(peer, envelope, bytes))
        {
            self.endpoint.bindings.report(self.sinks, entry(operation), flags, None);
            return Ok(());
        }
        if flags & FI_INJECT != 0 && self.endpoint.injected == MOST_INJECTED {
            self.progress();
            return Err(Error::AGAIN);
        }
        let (room, request) = self.endpoint.requests.take(operation, pieces);
        if flags & FI_INJECT != 0 {
            self.endpoint.injected += 1;
            self.backlog.add();
            request.copy.clear();
            pieces.append_to(&mut request.copy, 0, pieces.length);
            // SAFETY: the request keeps the copy.
            request.pieces = unsafe { Pieces::one(request.copy.as_ptr().cast(), pieces.length) };
        }
        // SAFETY: the request stays where it is.
        let buffer = unsafe { request.pieces.as_buffer(true) };
        let started = self.endpoint.engine().send(peer, envelope, buffer, mode, Some(room));
        self.end_if_done(room, started);
        Ok(())
    }

    #[inline(always)]
    fn prepare_receive(
        &mut self,
        operation: Operation,
        pieces: Pieces,
        shared: Option<usize>,
    ) -> (Room, Buffer) {
        let (room, request) = self.endpoint.requests.take(operation, pieces);
        request.shared = shared;
        // SAFETY: the request stays where it is.
        (room, unsafe { request.pieces.as_buffer(false) })
    }

    #[inline(always)]
    pub fn receive(&mut self, operation: Operation, pieces: Pieces, pattern: Pattern) {
        let (room, buffer) = self.prepare_receive(operation, pieces, None);
        if !self.endpoint.engine().try_receive(pattern, buffer, room) {
            let started = self.endpoint.engine().receive(pattern, buffer, Some(room));
            self.end_if_done(room, started);
        }
    }

    pub fn receive_claimed(
        &mut self,
        operation: Operation,
        pieces: Pieces,
        message: Message,
        shared: Option<usize>,
    ) {
        let (room, buffer) = self.prepare_receive(operation, pieces, shared);
        let started = self.endpoint.engine().receive_claimed(message, buffer, Some(room));
        self.end_if_done(room, started);
    }

    /// A receive with `FI_PEEK` or `FI_CLAIM`.
    pub fn peek_or_claim(&mut self, operation: Operation, pieces: Pieces, pattern: Pattern) -> Result {
        let (context, flags) = (operation.context.addr(), operation.flags);
        let pieces = if flags & FI_DISCARD != 0 { Pieces::default() } else { pieces };
        if flags & FI_PEEK == 0 {
            let message = self.endpoint.claims.remove(&context).ok_or(Error::INVALID)?;
            self.receive_claimed(operation, pieces, message, None);
            return Ok(());
        }
        self.progress();
        let engine = self.endpoint.engine();
        let found = match flags & (FI_CLAIM | FI_DISCARD) {
            0 => engine.probe(pattern).map(|outcome| (outcome, None)),
            _ => engine.claim(pattern).map(|(outcome, message)| (outcome, Some(message))),
        };
        let failed = match &found {
            Some((outcome, _)) => outcome.failure.map(|failure| self.endpoint.explain(failure, outcome)),
            None => Some(Error(libc::ENOMSG).into()),
        };
        let (Some((outcome, message)), None) = (found, &failed) else {
            self.endpoint.bindings.report(self.sinks, entry(operation), flags, failed);
            return Ok(());
        };
        match message {
            Some(message) if flags & FI_DISCARD != 0 => {
                self.receive_claimed(Operation { flags: flags | SILENT, ..operation }, pieces, message, None)
            }
            Some(message) => _ = self.endpoint.claims.insert(context, message),
            None => {}
        }
        let entry = entry_of_message(operation, &outcome, std::ptr::null_mut());
        self.endpoint.bindings.report(self.sinks, entry, flags | FI_COMPLETION, None);
        Ok(())
    }

    #[inline(always)]
    fn end_if_done(&mut self, room: Room, started: Started) {
        if let Started::Done(outcome) = started {
            self.end(room, outcome);
        }
    }

    #[inline]
    fn end(&mut self, room: Room, outcome: Outcome) {
        // SAFETY: the engine has ended the request that had this room.
        let request = unsafe { self.endpoint.requests.give_back(room) };
        let (operation, start, shared) = (request.operation, request.pieces.start(), request.shared);
        let failure = outcome.failure.filter(|_| operation.flags & FI_DISCARD == 0);
        let failed: Option<Failed> = failure.map(|failure| self.endpoint.explain(failure, &outcome));
        let mut ended = entry(operation);
        if operation.sort & FI_RECV != 0 {
            ended = entry_of_message(operation, &outcome, start);
        } else if operation.flags & FI_INJECT != 0 {
            self.endpoint.injected -= 1;
            self.backlog.remove(1);
        }
        let mut flags = operation.flags;
        if shared.is_some_and(|buffer| self.endpoint.leave_buffer(buffer)) {
            // The caller must learn that it has its buffer back, even if it wants no other completion.
            ended.flags |= FI_MULTI_RECV;
            flags |= FI_COMPLETION;
        }
        self.endpoint.bindings.report(self.sinks, ended, flags, failed);
    }

    /// Moves the messages on, and says whether anything happened.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        let mut happened = self.endpoint.engine().progress();
        while let Some((room, outcome)) = self.endpoint.engine().next_completion() {
            self.end(room, outcome);
            happened = true;
        }
        happened
    }

    pub fn cancel_request(&mut self, context: *mut c_void) {
        let room = self.endpoint.requests.find(context);
        let engine = self.endpoint.engine();
        // SAFETY: its request was pending, and has not been given back.
        if let Some(handle) = room.and_then(|room| unsafe { engine.handle_of(room) }) {
            engine.cancel(handle);
        }
    }
}
