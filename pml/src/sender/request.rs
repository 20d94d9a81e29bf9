//! One send, from the call that begins it to its end.

use crate::buffer::Buffer;
use crate::types::{Failure, Mode};
use crate::wire::Source;
use std::ops::Range;
use weftline_bml::store::{Store, Stored};
use weftline_btl::PeerId;
use weftline_mtl::Envelope;

/// Where packed bytes wait for a module that takes only finished payloads. It is small enough to stay in the
/// first-level cache.
const BOUNCE: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Queued,
    /// Paid for, and announced if synchronous. This many bytes have left, unless the envelope hasn't.
    Eager(Option<usize>),
    /// The next word is the receiver's.
    AwaitingReceiver,
    /// A module that matches has it.
    Offloaded,
    /// Complete but for posted frames that are still being read.
    Draining,
    /// It ends in this way once its key has been taken back.
    Releasing(Option<Failure>),
    Ended,
}

pub struct Send {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub buffer: Buffer,
    pub mode: Mode,
    pub stage: Stage,
    /// How the receiver may fetch the data.
    pub source: Source,
    pub posted_frames: u32,
    /// The ranges that the receiver has asked for.
    pub accepts: u8,
    pub is_cancelling: bool,
    /// How the receiver ended it, if that came before its last piece had left.
    pub early_answer: Option<Option<Failure>>,
    /// The bytes that have been packed straight into the endpoint's buffer. Packing cannot skip or go back.
    pub packed: usize,
    /// A copy that `buffer` points into; or packed bytes, with their place in the message.
    pub staging: Option<(Stored, Range<usize>)>,
}

impl Send {
    pub fn new(peer: PeerId, envelope: Envelope, buffer: Buffer, mode: Mode, stage: Stage) -> Self {
        Self {
            peer,
            envelope,
            buffer,
            mode,
            stage,
            source: Source::Stream,
            posted_frames: 0,
            accepts: 0,
            is_cancelling: false,
            early_answer: None,
            packed: 0,
            staging: None,
        }
    }

    pub fn is_pending(&self) -> bool {
        !matches!(self.stage, Stage::Ended)
    }

    /// Whether any more of it may have to be sent.
    pub fn is_sending(&self) -> bool {
        matches!(self.stage, Stage::Queued | Stage::Eager(_) | Stage::AwaitingReceiver)
    }

    /// At most `most` bytes from `offset`, or `None` if packing fails. Packed bytes are kept, since packing
    /// cannot go back.
    pub fn piece(&mut self, offset: usize, most: usize, store: &mut Store) -> Option<&[u8]> {
        let end = self.buffer.len().min(offset + most);
        if offset == end || self.buffer.is_contiguous() {
            return self.buffer.bytes(offset..end).or(Some(&[]));
        }
        let (stored, held) = self
            .staging
            .get_or_insert_with(|| (store.take(BOUNCE.min(self.buffer.len())), self.packed..self.packed));
        if offset == held.end {
            *held = offset..offset + self.buffer.read(offset, stored.bytes());
        }
        held.contains(&offset).then(|| &stored.bytes()[offset - held.start..end.min(held.end) - held.start])
    }

    /// From now on it is sent from a contiguous copy. False if packing fails.
    pub fn copy(&mut self, store: &mut Store) -> bool {
        let mut copy = store.take_fixed(self.buffer.len());
        let mut offset = 0;
        while offset < self.buffer.len() {
            match self.buffer.read(offset, &mut copy.bytes()[offset..]) {
                0 => return false,
                length => offset += length,
            }
        }
        let (stored, _) = self.staging.insert((copy, 0..0));
        // SAFETY: the copy is on the heap, and the send keeps it unchanged until it ends.
        self.buffer = unsafe { Buffer::contiguous(stored.bytes().as_ptr(), offset) };
        true
    }
}
