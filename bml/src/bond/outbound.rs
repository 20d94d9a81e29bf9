//! The frames that have been taken for one peer and not yet acknowledged.

use super::NUMBERS;
use crate::store::{Store, Stored};
use std::collections::VecDeque;
use weftline_btl::{Header, PeerId, Sink};

/// The most that may be unacknowledged for one peer.
pub const WINDOW_FRAMES: usize = 4096;
pub const WINDOW_BYTES: usize = 8 << 20;
/// Of that, copies may take this much; and those for all peers, beyond one frame each, the second figure.
const COPIES_FOR_ONE: usize = 2 << 20;
const COPIES_FOR_ALL: usize = 64 << 20;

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
    pub message: usize,
    /// The member that has it, and whether that one is still reading it.
    pub member: Option<usize>,
    pub is_read: bool,
}

impl Frame {
    pub fn payload(&mut self) -> &[u8] {
        match &mut self.content {
            Content::Copy(stored) => &stored.bytes()[..self.length],
            // SAFETY: the caller of `post` keeps the payload until its token is reported.
            Content::Lent(payload, _) => unsafe { &**payload },
        }
    }

    fn copied(&self) -> usize {
        size_of::<Self>() + if matches!(self.content, Content::Copy(_)) { self.length } else { 0 }
    }
}

#[derive(Default)]
pub struct Outbound {
    frames: VecDeque<Frame>,
    /// The number of the first of them.
    first: u32,
    /// How many of them are acknowledged, and before how many all have been given to a member.
    acknowledged: usize,
    handed: usize,
    bytes: usize,
    copied: usize,
    /// Whether to ask the peer for an acknowledgement, and the last frame for which that has been done.
    pub must_ask: bool,
    asked: Option<u32>,
}

impl Outbound {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn kept(&self) -> usize {
        self.copied
    }

    /// The number that the next frame gets.
    pub fn next_number(&self) -> u32 {
        self.first.wrapping_add(self.frames.len() as u32) & NUMBERS
    }

    pub fn has_room(&self, length: usize, kept_for_all: usize) -> bool {
        self.frames.is_empty()
            || (self.frames.len() < WINDOW_FRAMES
                && self.bytes + length <= WINDOW_BYTES
                && self.copied < COPIES_FOR_ONE
                && kept_for_all < COPIES_FOR_ALL)
    }

    pub fn push(&mut self, frame: Frame, kept_for_all: &mut usize) {
        (self.bytes, self.copied) = (self.bytes + frame.length, self.copied + frame.copied());
        *kept_for_all += frame.copied();
        self.handed += usize::from(frame.member.is_some());
        self.frames.push_back(frame);
    }

    pub fn has_unsent(&self) -> bool {
        self.handed < self.frames.len()
    }

    /// The first frame that no member has, and its number.
    pub fn next_unsent(&mut self) -> Option<(u32, &mut Frame)> {
        while self.frames.get(self.handed)?.member.is_some() || self.handed < self.acknowledged {
            self.handed += 1;
        }
        Some((self.first.wrapping_add(self.handed as u32) & NUMBERS, &mut self.frames[self.handed]))
    }

    fn position(&self, number: u32) -> usize {
        (number.wrapping_sub(self.first) & NUMBERS) as usize
    }

    /// The peer expects `number` next. Rails overtake each other, so this may be old news.
    pub fn acknowledge(&mut self, number: u32) {
        if self.position(number) <= self.frames.len() {
            self.acknowledged = self.acknowledged.max(self.position(number));
        }
    }

    pub fn ask_for_acknowledgement(&mut self) {
        self.must_ask |= self.asked.replace(self.next_number()) != Some(self.next_number());
    }

    pub fn finished(&mut self, number: u32) {
        let position = self.position(number);
        self.frames.get_mut(position).into_iter().for_each(|frame| frame.is_read = false);
    }

    /// A member has let go of all that it had, which may or may not have arrived.
    pub fn take_back(&mut self, member: usize) {
        for frame in self.frames.iter_mut().filter(|frame| frame.member == Some(member)) {
            (frame.member, frame.is_read) = (None, false);
        }
        // The request for an acknowledgement, or the answer, may have gone with it.
        (self.handed, self.must_ask) = (0, !self.frames.is_empty());
    }

    /// Frees the frames that will not be needed again, and says whether there were any.
    pub fn retire(
        &mut self,
        peer: PeerId,
        above: &mut dyn Sink,
        store: &mut Store,
        kept_for_all: &mut usize,
    ) -> bool {
        let count = self.frames.iter().take(self.acknowledged).take_while(|frame| !frame.is_read).count();
        for frame in self.frames.drain(..count) {
            (self.bytes, self.copied) = (self.bytes - frame.length, self.copied - frame.copied());
            *kept_for_all -= frame.copied();
            match frame.content {
                Content::Copy(stored) => store.give_back(stored),
                Content::Lent(_, token) => above.finished(peer, token),
            }
        }
        self.first = self.first.wrapping_add(count as u32) & NUMBERS;
        (self.acknowledged, self.handed) = (self.acknowledged - count, self.handed.saturating_sub(count));
        count > 0
    }
}
