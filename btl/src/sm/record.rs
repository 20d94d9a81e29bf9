//! A frame as it lies in a ring.

use super::pool;
use super::ring::{self, Reader, RingMemory, SHORT};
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
    /// What it takes of the ring beside its header, unless it is short.
    pub ring_bytes: Option<usize>,
}

/// The next record, whose label the reader has just found.
#[inline(always)]
pub fn read<'a>(
    reader: &'a Reader<RingMemory>,
    label: u32,
    writers: &'a Segment,
) -> Result<Record<'a>, Corrupt> {
    let (header, offset) = reader.record(label);
    let length = (label & !(POOLED | SHORT)) as usize;
    let (payload, ring_bytes) = match label & (POOLED | SHORT) {
        SHORT if length <= ring::LARGEST_SHORT => (reader.words.read(offset, length), None),
        0 if length <= ring::LARGEST => (reader.words.read(offset, length), Some(length)),
        POOLED if length <= pool::BLOCK => {
            (writers.read_pool(reader.words.word(offset / 8).load(Relaxed) as usize, length), Some(8))
        }
        _ => return Err(Corrupt),
    };
    Ok(Record { header, payload: payload.ok_or(Corrupt)?, is_pooled: label & POOLED != 0, ring_bytes })
}
