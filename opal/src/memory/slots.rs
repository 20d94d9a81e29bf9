//! Equal buffers in one mapping, which an adapter reads and writes.

#![allow(unsafe_code)]

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::ops::Range;

/// The size of a message's buffer.
pub const SLOT: usize = 8 << 10;

/// The buffers, by number.
pub struct Slots {
    start: *mut u8,
    size: usize,
    count: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Slots {}

impl Slots {
    /// Maps `count` buffers of `size` bytes.
    pub fn new(count: usize, size: usize) -> std::io::Result<Self> {
        // SAFETY: the mapping is new. A child has no use for it, and a fork would copy it whole once it is pinned.
        let start = unsafe {
            let start = mm::mmap_anonymous(
                std::ptr::null_mut(),
                count * size,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::PRIVATE | MapFlags::NORESERVE,
            )?;
            let _ = mm::madvise(start, count * size, Advice::LinuxDontFork);
            start
        };
        Ok(Self { start: start.cast(), size, count })
    }

    /// Gives their memory back, for buffers whose contents nobody needs.
    pub fn discard(&mut self) {
        // SAFETY: the mapping is ours and not borrowed, and it stays.
        let _ = unsafe { mm::madvise(self.start.cast(), self.count * self.size, Advice::LinuxDontNeed) };
    }

    /// The addresses of them all.
    pub fn memory(&self) -> Range<usize> {
        self.start.expose_provenance()..self.start.addr() + self.count * self.size
    }

    /// One of them.
    #[inline]
    pub fn get(&self, slot: usize) -> *mut [u8] {
        assert!(slot < self.count);
        std::ptr::slice_from_raw_parts_mut(self.start.wrapping_add(slot * self.size), self.size)
    }

    /// Writes the parts one after another, and gives their length.
    ///
    /// # Safety
    /// The adapter must not have the slot.
    #[inline]
    pub unsafe fn fill<const N: usize>(&mut self, slot: usize, parts: [&[u8]; N]) -> usize {
        // SAFETY: it is inside the mapping, and the caller vouches that nothing else uses it.
        let slot = unsafe { &mut *self.get(slot) };
        parts.iter().fold(0, |at, part| {
            slot[at..at + part.len()].copy_from_slice(part);
            at + part.len()
        })
    }

    /// The start of one.
    ///
    /// # Safety
    /// As for [`Slots::fill`], for as long as the bytes are borrowed.
    #[inline]
    pub unsafe fn bytes(&self, slot: usize, length: usize) -> &[u8] {
        // SAFETY: as above.
        unsafe { &(&*self.get(slot))[..length.min(self.size)] }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and each owner closes its queues first.
        let _ = unsafe { mm::munmap(self.start.cast(), self.count * self.size) };
    }
}
