//! The sending half of `sm`: one ring to one peer, and that peer's share of the pool.

use super::pool::{Lease, Pool};
use super::record::{self, POOLED, Record};
use super::ring::{self, ALERT, Pace, Reader, RingMemory, WRITER_WAITS, Writer};
use super::segment::Segment;
use crate::copier::{Copier, CopyLoop};
use crate::{Header, Packer};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Larger payloads go to the pool, so that the ring holds many messages of any size.
pub const LARGEST_INLINE: usize = 480;

pub struct Outlet {
    writer: Writer<RingMemory>,
    pub lease: Lease,
    copier: Copier,
    /// Whether the last frame was refused, so that a sleeper needs to hear of room.
    pub blocked: bool,
}

impl Outlet {
    pub fn new(ring: RingMemory) -> Self {
        Self { writer: Writer::new(ring), lease: Lease::new(), copier: Copier::default(), blocked: false }
    }

    pub fn ring(&self) -> &RingMemory {
        &self.writer.words
    }

    /// Sends a frame whose payload lies in the ring, if there is room.
    #[inline(always)]
    pub fn send_inline(&mut self, header: &Header, payload: &[u8]) -> bool {
        if let Header([first, second, 0]) = *header
            && let Some(word) = as_word(payload)
        {
            return self.writer.publish_short(payload.len() as u32, [first, second, word]);
        }
        let Some(offset) = self.writer.reserve(payload.len()) else { return false };
        self.writer.words.write(offset, payload);
        self.writer.publish(payload.len(), payload.len() as u32, header);
        true
    }

    /// Starts to take the lines for a later frame like the last, so that a burst doesn't wait for each in turn.
    #[inline(always)]
    pub fn claim_ahead(&self, length: usize) {
        self.writer.ahead(length).for_each(|offset| self.writer.words.claim_line(offset));
    }

    /// Sends a frame whose payload lies in the pool if it can, and else in the ring if it can.
    pub fn send_pooled(&mut self, header: &Header, payload: &[u8], pool: &mut Pool, own: &Segment) -> bool {
        let Some(place) = self.reserve_pooled(payload.len(), pool) else {
            return payload.len() <= ring::LARGEST && self.send_inline(header, payload);
        };
        let way = self.copier.choose(payload.len());
        self.copy_to_pool(payload, (own, place), way);
        self.commit_pooled(header, payload.len());
        true
    }

    /// Has `pack` write a payload into the pool or the ring, and gives its length. `None` if there is no room.
    pub fn send_packed(
        &mut self,
        header: &Header,
        (most, pack): (usize, Packer<'_>),
        pool: &mut Pool,
        (own, bounce): (&Segment, &mut Vec<u8>),
    ) -> Option<usize> {
        if most > LARGEST_INLINE
            && let Some(place) = self.reserve_pooled(most, pool)
        {
            let length = match self.copier.choose(most) {
                (CopyLoop::Library, false) => pack(own.pool_room(place, most)).min(most),
                // Packing stores as the library does. Where that is slow, a second copy costs less.
                way => {
                    bounce.resize(most.max(bounce.len()), 0);
                    let length = pack(&raw mut bounce[..most]).min(most);
                    self.copy_to_pool(&bounce[..length], (own, place), (way.0, way.1 && length == most));
                    length
                }
            };
            if length > 0 {
                self.commit_pooled(header, length);
            } else {
                // The position that was reserved is past the head, where it would count as consumed.
                self.lease.take(0, self.writer.head());
            }
            return Some(length);
        }
        let offset = (most <= ring::LARGEST).then(|| self.writer.reserve(most))??;
        let length = pack(self.writer.words.room(offset, most)).min(most);
        if length > 0 {
            self.writer.publish(length, length as u32, header);
        }
        Some(length)
    }

    #[inline]
    fn copy_to_pool(&mut self, payload: &[u8], (own, place): (&Segment, usize), way: (CopyLoop, bool)) {
        self.copier.run(payload.len(), way, |copy_loop| own.write_pool(place, payload, copy_loop));
    }

    /// The offset in the pool for the next frame's payload, if both the pool and the ring have room.
    #[inline(always)]
    fn reserve_pooled(&mut self, length: usize, pool: &mut Pool) -> Option<usize> {
        let offset = self.writer.reserve(8)?;
        let until = self.writer.head_after(8);
        let place = self.make_room(length, pool).then(|| self.lease.take(length, until))??;
        self.writer.words.word(offset / 8).store(place as u64, Relaxed);
        Some(place)
    }

    #[inline(always)]
    fn commit_pooled(&mut self, header: &Header, length: usize) {
        self.writer.publish(8, POOLED | length as u32, header);
    }

    /// Whether the pool has `length` bytes for this peer now.
    pub fn make_room(&mut self, length: usize, pool: &mut Pool) -> bool {
        self.lease.fits(length) || {
            self.reclaim(pool);
            self.lease.grow(pool, length, self.writer.head())
        }
    }

    /// Whether the pool and the ring have room for all the pieces of `length` bytes.
    pub fn has_room(&mut self, length: usize, pool: &mut Pool) -> bool {
        if self.lease.allowance(pool) < length {
            self.reclaim(pool);
        }
        // A piece takes one line of the ring, and is far larger than this.
        self.lease.allowance(pool) >= length && self.writer.reserve(length / 32).is_some()
    }

    /// Whether the peer can read all that was sent, even after this worker has closed.
    pub fn is_delivered(&self) -> bool {
        self.writer.head() == 0 || self.ring().is_accepted()
    }

    /// Whether the peer holds blocks, which come back as it reads.
    pub fn holds_blocks(&self) -> bool {
        !self.lease.is_empty()
    }

    pub fn reclaim(&mut self, pool: &mut Pool) {
        if self.holds_blocks() {
            self.writer.refresh();
            self.lease.release(pool, |position| self.writer.has_consumed(position));
        }
    }

    /// Returns every block, for a peer that reads no more.
    pub fn close(mut self, pool: &mut Pool) {
        self.lease.release(pool, |_| true);
    }

    /// The same for a peer that has read nothing. Gives every frame that was sent.
    pub fn take_back(mut self, pool: &mut Pool, own: &Segment) -> Vec<(Header, Vec<u8>)> {
        let mut reader = Reader::new(self.writer.words);
        let mut frames = Vec::new();
        while frames.len() < ring::MOST_RECORDS
            && let Some(label) = reader.peek()
            && let Ok(Record { header, payload, ring_bytes, .. }) = record::read(&reader, label, own)
        {
            frames.push((header, payload.to_vec()));
            reader.advance(ring_bytes, Pace::Alone);
        }
        self.lease.release(pool, |_| true);
        frames
    }

    /// Whether the reader has asked to be told of what was just published.
    #[inline(always)]
    pub fn is_alerted(&self) -> bool {
        self.writer.words.word(ALERT).load(Relaxed) != 0
    }

    /// The bell that the reader asked for, once.
    pub fn take_alert(&self) -> Option<usize> {
        (self.writer.words.word(ALERT).swap(0, SeqCst) as usize).checked_sub(1)
    }

    /// Asks the reader for a wake-up when there is room. False if it has made some already.
    pub fn arm(&mut self) -> bool {
        if !std::mem::take(&mut self.blocked) {
            return true;
        }
        self.writer.words.word(WRITER_WAITS).store(1, SeqCst);
        std::sync::atomic::fence(SeqCst);
        !self.writer.refresh()
    }
}

/// The payload of a short record, if it is that small. It makes no call.
#[inline(always)]
fn as_word(payload: &[u8]) -> Option<u64> {
    if let Ok(whole) = payload.try_into() {
        return Some(u64::from_ne_bytes(whole));
    }
    let bytes = (payload.len() < ring::LARGEST_SHORT).then_some(payload)?;
    Some(u64::from_le(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))))
}
