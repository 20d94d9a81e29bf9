//! Receives of untagged messages, and the buffers that take several of those.
//!
//! Such a buffer claims each message that has arrived, and so knows its length before it gives it a place.

use crate::endpoint::{Session, Waiting};
use crate::flags::*;
use crate::messages::{UNTAGGED, entry, pattern};
use crate::pieces::Pieces;
use crate::requests::Operation;
use std::ffi::c_void;

/// The operation that stands for giving a buffer back.
fn release_of(operation: Operation) -> Operation {
    Operation { sort: FI_MULTI_RECV, ..operation }
}

impl Session<'_> {
    pub fn receive_untagged(&mut self, operation: Operation, pieces: Pieces, from: u64) -> Result {
        require(operation.flags & (FI_PEEK | FI_CLAIM) == 0, Error::BAD_FLAGS)?;
        require(operation.flags & FI_MULTI_RECV == 0 || pieces.as_bytes().is_some(), Error::INVALID)?;
        let source = self.source(from)?;
        // Such a buffer would hold up the receives behind it, which are for other sources.
        require(operation.flags & FI_MULTI_RECV == 0 || source.is_none(), Error::UNSUPPORTED)?;
        let buffer =
            self.endpoint.buffers.insert(Waiting { operation, source, pieces, is_used: false, users: 1 });
        self.endpoint.waiting.push_back(buffer);
        self.fill_buffers();
        Ok(())
    }

    pub fn fill_buffers(&mut self) {
        while let Some(&buffer) = self.endpoint.waiting.front() {
            let Waiting { operation, source, pieces, is_used, .. } = self.endpoint.buffers[buffer];
            let pattern = pattern(UNTAGGED, 0, source);
            if operation.flags & FI_MULTI_RECV == 0 {
                self.retire_first();
                self.receive(operation, pieces, pattern);
                continue;
            }
            let engine = self.endpoint.engine();
            let Some(found) = engine.probe(pattern).filter(|found| found.failure.is_none()) else { return };
            if is_used && found.length > pieces.length {
                if self.retire_first() {
                    self.endpoint.bindings.announce(self.sinks, entry(release_of(operation)));
                }
                continue;
            }
            let Some((_, message)) = engine.claim(pattern) else { return };
            let (start, length) = (pieces.start(), found.length.min(pieces.length));
            // SAFETY: the two are what was left of the buffer.
            let (part, rest) = unsafe {
                (Pieces::one(start, length), Pieces::one(start.byte_add(length), pieces.length - length))
            };
            let state = &mut self.endpoint.buffers[buffer];
            state.pieces = rest;
            state.is_used = true;
            state.users += 1;
            if rest.length < self.endpoint.least_multi_receive.max(1) {
                self.retire_first();
            }
            self.receive_claimed(operation, part, message, Some(buffer));
        }
    }

    /// The first buffer takes no more. Says whether no message is arriving in it either.
    fn retire_first(&mut self) -> bool {
        self.endpoint.waiting.pop_front().is_some_and(|buffer| self.endpoint.leave_buffer(buffer))
    }

    pub fn cancel(&mut self, context: *mut c_void) {
        let endpoint = &mut *self.endpoint;
        let position =
            endpoint.waiting.iter().position(|&buffer| endpoint.buffers[buffer].operation.context == context);
        let Some(buffer) = position.and_then(|position| endpoint.waiting.remove(position)) else {
            return self.cancel_request(context);
        };
        let operation = endpoint.buffers[buffer].operation;
        let mut cancelled = entry(operation);
        if endpoint.leave_buffer(buffer) {
            cancelled.flags |= operation.flags & FI_MULTI_RECV;
        }
        endpoint.bindings.report(self.sinks, cancelled, operation.flags, Some(Error::CANCELLED.into()));
        self.fill_buffers();
    }
}
