//! The frames that have been taken for one peer and not yet acknowledged.

use super::wire::Sequence;
use crate::store::{Store, Stored};
use std::collections::VecDeque;
use weftline_btl::{Header, PeerId, Sink};

/// The most that may be unacknowledged for one peer.
pub const WINDOW_FRAMES: usize = 4096;
pub const WINDOW_BYTES: usize = 8 << 20;
/// Posted frames leave this much, so that small messages pass a long transfer.
const KEPT_FOR_COPIES: usize = 256 << 10;
/// Of the window, copies may take this much.
const COPIES_FOR_ONE: usize = 2 << 20;
/// The copies for all peers, beyond one frame each.
const COPIES_FOR_ALL: usize = 64 << 20;

/// The memory for the copies of all peers' frames.
#[derive(Default)]
pub struct Copies {
    pub store: Store,
    /// What the send windows hold.
    bytes: usize,
}

pub enum Content {
    Copy(Stored),
    /// The caller's buffer, which goes back with this token.
    Lent(*const [u8], u64),
}

// SAFETY: the buffer is lent to the frame, not to a thread.
unsafe impl Send for Content {}

pub struct Frame {
    pub header: Header,
    pub content: Content,
    pub length: usize,
    /// The length of the message that it belongs to, which decides its rail.
    pub message_length: usize,
    /// The module that it was given to.
    pub module: Option<usize>,
    /// Whether that module is still reading it.
    pub is_posted: bool,
}

impl Frame {
    pub fn payload(&mut self) -> &[u8] {
        match &mut self.content {
            Content::Copy(stored) => &stored.bytes()[..self.length],
            // SAFETY: the caller of `post` keeps the payload until its token is reported.
            Content::Lent(payload, _) => unsafe { &**payload },
        }
    }

    fn memory(&self) -> usize {
        match self.content {
            Content::Copy(_) => size_of::<Self>() + self.length,
            Content::Lent(..) => size_of::<Self>(),
        }
    }
}

#[derive(Default)]
pub struct SendWindow {
    frames: VecDeque<Frame>,
    /// The number of the first of them.
    first: Sequence,
    /// How many of them are acknowledged.
    acknowledged: usize,
    /// The frames before this position have all been given to a module.
    transmitted: usize,
    bytes: usize,
    memory: usize,
    pub is_ack_request_due: bool,
    /// The end of the window at the last request for an acknowledgement.
    requested_at: Option<Sequence>,
}

impl SendWindow {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn shrink(&mut self) {
        self.frames.shrink_to_fit();
    }

    pub fn next_number(&self) -> Sequence {
        self.first.plus(self.frames.len())
    }

    pub fn has_room(&self, length: usize, is_lent: bool, copies: &Copies) -> bool {
        let room = if is_lent { WINDOW_BYTES - KEPT_FOR_COPIES } else { WINDOW_BYTES };
        self.frames.is_empty()
            || (self.frames.len() < WINDOW_FRAMES
                && self.bytes + length <= room
                && self.memory < COPIES_FOR_ONE
                && copies.bytes < COPIES_FOR_ALL)
    }

    pub fn push(&mut self, frame: Frame, copies: &mut Copies) {
        self.bytes += frame.length;
        self.memory += frame.memory();
        copies.bytes += frame.memory();
        self.transmitted += usize::from(frame.module.is_some());
        self.frames.push_back(frame);
    }

    pub fn has_unsent(&self) -> bool {
        self.transmitted < self.frames.len()
    }

    /// The first frame that no module has, and its number.
    pub fn next_unsent(&mut self) -> Option<(Sequence, &mut Frame)> {
        while self.frames.get(self.transmitted)?.module.is_some() || self.transmitted < self.acknowledged {
            self.transmitted += 1;
        }
        Some((self.first.plus(self.transmitted), &mut self.frames[self.transmitted]))
    }

    /// The peer expects `number` next. Rails overtake each other, so this may be old news.
    pub fn acknowledge(&mut self, number: Sequence) {
        let position = number.since(self.first);
        if position <= self.frames.len() {
            self.acknowledged = self.acknowledged.max(position);
        }
    }

    /// Asks once for each frame that has been added.
    pub fn request_ack(&mut self) {
        let end = Some(self.next_number());
        self.is_ack_request_due |= self.requested_at != end;
        self.requested_at = end;
    }

    /// The module no longer reads this frame.
    pub fn finish_post(&mut self, number: Sequence) {
        if let Some(frame) = self.frames.get_mut(number.since(self.first)) {
            frame.is_posted = false;
        }
    }

    /// A module has let go of all that it had, which may or may not have arrived.
    pub fn retransmit(&mut self, module: usize) {
        for frame in self.frames.iter_mut().filter(|frame| frame.module == Some(module)) {
            frame.module = None;
            frame.is_posted = false;
        }
        self.transmitted = 0;
        // The request for an acknowledgement, or the answer, may have been lost too.
        self.is_ack_request_due = !self.frames.is_empty();
    }

    /// Frees the frames that will not be needed again, and says whether there were any.
    pub fn retire(&mut self, peer: PeerId, above: &mut dyn Sink, copies: &mut Copies) -> bool {
        let count = self.frames.iter().take(self.acknowledged).take_while(|frame| !frame.is_posted).count();
        for frame in self.frames.drain(..count) {
            self.bytes -= frame.length;
            self.memory -= frame.memory();
            copies.bytes -= frame.memory();
            match frame.content {
                Content::Copy(stored) => copies.store.give_back(stored),
                Content::Lent(_, token) => above.finished(peer, token),
            }
        }
        self.first = self.first.plus(count);
        self.acknowledged -= count;
        self.transmitted = self.transmitted.saturating_sub(count);
        count > 0
    }

    /// Drops every frame. No module may be reading one.
    pub fn discard(self, copies: &mut Copies) {
        copies.bytes -= self.memory;
    }
}
