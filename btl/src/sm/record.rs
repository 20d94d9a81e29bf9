//! A frame as it lies in a ring.

use super::pool;
use super::ring::{self, Reader, RingMemory};
use super::segment::Segment;
use crate::{Header, Payload};
use std::sync::atomic::Ordering::Relaxed;

/// In a record's label: the payload lies in the writer's pool, and the record holds its offset.
pub const POOLED: u32 = 1 << 31;

/// The ring holds something that no writer of ours would have put there.
pub struct Corrupt;

pub struct Record<'a> {
    pub header: Header,
    pub payload: Payload<'a>,
    pub is_pooled: bool,
    /// What it takes of the ring, beside its header.
    pub ring_bytes: usize,
}

/// The next record, if one has been published.
#[inline(always)]
pub fn peek<'a>(reader: &'a Reader<RingMemory>, writers: &'a Segment) -> Option<Result<Record<'a>, Corrupt>> {
    let label = reader.peek()?;
    let (header, offset) = reader.record();
    let (length, is_pooled) = ((label & !POOLED) as usize, label & POOLED != 0);
    let payload = match is_pooled {
        false if length <= ring::LARGEST => reader.words.read(offset, length),
        true if length <= pool::BLOCK => {
            writers.read_pool(reader.words.word(offset / 8).load(Relaxed) as usize, length)
        }
        _ => None,
    };
    let ring_bytes = if is_pooled { 8 } else { length };
    Some(payload.map(|payload| Record { header, payload, is_pooled, ring_bytes }).ok_or(Corrupt))
}
