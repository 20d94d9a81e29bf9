//! One matched message whose data is streamed or copied, and what is still missing of it.

use super::tuner::Protocol;
use crate::buffer::Buffer;
use crate::receiver::MatchedOffer;
use crate::wire::{Accept, Control};
use std::ops::Range;
use weftline_bml::SingleCopy;
use weftline_btl::{Key, PeerId};

pub struct Transfer {
    pub peer: PeerId,
    pub receive: u64,
    pub send: u64,
    pub buffer: Buffer,
    pub length: usize,
    /// What is still missing of each half. A streamed message is all front.
    pub front: Range<usize>,
    pub back: Range<usize>,
    /// The keys to the sender's buffer and to our front half.
    pub their_key: Option<Key>,
    pub our_key: Option<Key>,
    /// Whether the sender waits for a `Done`.
    pub needs_done: bool,
    /// The frames that are being written into the buffer.
    pub placing: u32,
    pub has_failed_to_unpack: bool,
    /// When it began and which way it goes, if the tuner chose.
    pub timed: Option<(u64, Protocol)>,
    /// The sender's count of data frames at the last look.
    pub frames_seen: Option<u32>,
}

impl Transfer {
    pub fn new(offer: &MatchedOffer, buffer: Buffer, length: usize, their_key: Option<Key>) -> Self {
        Self {
            peer: offer.peer,
            receive: offer.receive,
            send: offer.send,
            buffer,
            length,
            front: 0..length,
            back: length..length,
            their_key,
            our_key: None,
            needs_done: length == 0,
            placing: 0,
            has_failed_to_unpack: false,
            timed: None,
            frames_seen: None,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.front.is_empty() && self.back.is_empty() && self.placing == 0
    }

    /// Counts the bytes of `piece` that are due next, and gives them. The rest has come another way.
    pub fn advance(&mut self, piece: &Range<usize>) -> Option<Range<usize>> {
        let continues = |half: &&mut Range<usize>| half.start < half.end && piece.contains(&half.start);
        let missing = [&mut self.front, &mut self.back].into_iter().find(continues)?;
        let due = missing.start..piece.end.min(missing.end);
        missing.start = due.end;
        Some(due)
    }

    /// Copies a range from the sender's memory, and gives what is still missing of it.
    pub fn fetch(
        &mut self,
        mut range: Range<usize>,
        rail: &mut SingleCopy<'_>,
        bounce: &mut [u8],
    ) -> Range<usize> {
        let Some(key) = self.their_key else { return range };
        while !range.is_empty() {
            let own = self.buffer.region(range.clone());
            let length = range.len().min(bounce.len());
            // SAFETY: both the receive's buffer and the bounce are ours to write.
            if !unsafe { rail.get(&key, range.start, own.unwrap_or(&raw mut bounce[..length])) } {
                break;
            }
            if own.is_some() {
                return range.end..range.end;
            }
            self.has_failed_to_unpack |= !self.buffer.write(range.start, bounce[..length].into());
            range.start += length;
        }
        range
    }

    /// Asks for a range in data frames, or with a key as a put. `transfer` is this one's own key.
    pub fn accept(&self, transfer: u64, range: Range<usize>, key: Option<Key>) -> Control {
        Control::Accept(Accept { send: self.send, transfer, range, key, is_last: !self.needs_done })
    }
}
