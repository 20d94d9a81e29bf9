//! Hands out the sender's pool, in blocks that each carry payloads for one peer.

use super::segment::POOL_BYTES;
use std::collections::VecDeque;
use std::ops::Range;

pub const BLOCK: usize = 64 << 10;
/// Enough to keep both cores busy, and little enough to stay in their caches.
const MOST_PER_PEER: usize = 8;

/// Lines that the reader's own cache has dropped are the cheaper to write again, so large payloads go round this many blocks.
const LAP: usize = 32;
/// Smaller ones take the block that was freed last, so that few pages are touched.
const SMALLEST_LAPPED: usize = 8 << 10;
/// The lap grows slowly, or its page faults would make the first messages lose against the kernel's copy.
const TAKES_PER_NEW_BLOCK: usize = 8;

/// The offsets of the blocks that nobody holds, with the last freed at the back.
pub struct Pool {
    free: VecDeque<usize>,
    /// The blocks that have been taken for large payloads.
    taken: usize,
}

impl Pool {
    pub fn new() -> Self {
        Self { free: (0..POOL_BYTES).step_by(BLOCK).rev().collect(), taken: 0 }
    }

    fn take(&mut self, length: usize) -> Option<usize> {
        if length < SMALLEST_LAPPED {
            return self.free.pop_back();
        }
        self.taken += 1;
        let lap = (1 + self.taken / TAKES_PER_NEW_BLOCK).min(LAP);
        self.free.remove(self.free.len().saturating_sub(lap))
    }
}

/// The blocks that one peer holds, oldest first, each with the ring position that frees it.
pub struct Lease {
    blocks: VecDeque<(usize, u32)>,
    /// The bytes taken from the newest block.
    used: usize,
}

impl Lease {
    pub fn new() -> Self {
        Self { blocks: VecDeque::with_capacity(MOST_PER_PEER), used: BLOCK }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Whether the newest block has room for `length` bytes.
    #[inline]
    pub fn fits(&self, length: usize) -> bool {
        self.used + length <= BLOCK
    }

    /// Takes another block if the peer may have one. It always leaves as many as it holds, so that slow
    /// peers take ever less of what remains.
    pub fn grow(&mut self, pool: &mut Pool, length: usize, position: u32) -> bool {
        let allowed = self.blocks.len() < MOST_PER_PEER.min(pool.free.len());
        if allowed {
            self.blocks.extend(pool.take(length).map(|block| (block, position)));
            self.used = 0;
        }
        allowed
    }

    /// The bytes in the blocks that the peer may still take.
    pub fn allowance(&self, pool: &Pool) -> usize {
        let held = self.blocks.len();
        (MOST_PER_PEER - held).min(pool.free.len().saturating_sub(held).div_ceil(2)) * BLOCK
    }

    /// The offset for `length` bytes that fit, which stay until the ring is consumed up to `position`.
    #[inline]
    pub fn take(&mut self, length: usize, position: u32) -> Option<usize> {
        let (block, until) = self.blocks.back_mut()?;
        let offset = *block + self.used;
        (*until, self.used) = (position, self.used + length.next_multiple_of(128));
        Some(offset)
    }

    /// Where `length` more bytes would most likely go.
    pub fn upcoming(&self, length: usize, pool: &Pool) -> Range<usize> {
        let start = match self.blocks.back() {
            Some((block, _)) if self.fits(length) => Some(block + self.used),
            _ => pool.free.back().copied(),
        };
        start.map_or(0..0, |start| start..start + length.min(BLOCK))
    }

    /// Returns the blocks that the peer is done with.
    pub fn release(&mut self, pool: &mut Pool, has_consumed: impl Fn(u32) -> bool) {
        while let Some(&(block, _)) = self.blocks.front().filter(|(_, until)| has_consumed(*until)) {
            pool.free.push_back(block);
            self.blocks.pop_front();
        }
        if self.blocks.is_empty() {
            self.used = BLOCK;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_payloads_go_round_a_lap_and_small_ones_stay_in_one_block() {
        let blocks_used = |length| {
            let mut pool = Pool::new();
            let mut pass = || pool.take(length).inspect(|&block| pool.free.push_back(block));
            std::collections::BTreeSet::from_iter((0..1000).map(|_| pass())).len()
        };
        assert_eq!((blocks_used(SMALLEST_LAPPED - 1), blocks_used(SMALLEST_LAPPED)), (1, LAP));
    }

    #[test]
    fn slow_peers_leave_blocks_for_others() {
        let mut pool = Pool::new();
        let mut held = Vec::new();
        for _ in 0..14 {
            let mut lease = Lease::new();
            let allowance = lease.allowance(&pool);
            while lease.grow(&mut pool, BLOCK, 1) {}
            assert_eq!(lease.blocks.len() * BLOCK, allowance);
            held.push(lease.blocks.len());
        }
        assert_eq!(held, [8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 4, 2, 1]);
    }
}
