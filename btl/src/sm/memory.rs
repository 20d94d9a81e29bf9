//! Shared memory of a fixed size, and every access to it.

use crate::copier::CopyLoop;
use crate::{Payload, SharedMemory};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;

/// `BYTES` bytes, which are reached only through atomics and raw copies.
pub struct Memory<const BYTES: usize>(SharedMemory);

impl<const BYTES: usize> Memory<BYTES> {
    pub fn create(label: &str) -> io::Result<(Self, OwnedFd)> {
        SharedMemory::create(label, BYTES).map(|(memory, file)| (Self(memory), file))
    }

    pub fn map(file: &OwnedFd) -> io::Result<Self> {
        let memory = SharedMemory::map(file)?;
        if memory.bytes().len() != BYTES {
            return Err(io::Error::other("its shared memory has the wrong size"));
        }
        Ok(Self(memory))
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.0.bytes().cast()
    }

    /// The `index`th 64-bit word.
    #[inline(always)]
    pub fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < BYTES / 8);
        // SAFETY: the word is aligned and inside the mapping, which outlives the borrow.
        unsafe { AtomicU64::from_ptr(self.start().cast::<u64>().add(index)) }
    }

    /// The bytes at `offset`, if they are all inside.
    #[inline(always)]
    pub fn read(&self, offset: usize, length: usize) -> Option<Payload<'_>> {
        // SAFETY: the range was just checked, and the mapping outlives the borrow.
        (offset <= BYTES && length <= BYTES - offset)
            .then(|| unsafe { Payload::shared(self.start().add(offset), length) })
    }

    /// Starts to take the line at `offset` from other processors' caches, for a write that will come.
    #[inline(always)]
    pub fn claim_line(&self, offset: usize) {
        let _line = self.start().wrapping_add(offset);
        // SAFETY: a prefetch never faults, and changes nothing that the program can see.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }

    /// The place for `length` bytes at `offset`.
    #[inline(always)]
    pub fn room(&self, offset: usize, length: usize) -> *mut [u8] {
        assert!(offset <= BYTES && length <= BYTES - offset);
        std::ptr::slice_from_raw_parts_mut(self.start().wrapping_add(offset), length)
    }

    /// Copies `bytes` to the start of a line, by one of the available loops.
    #[inline]
    pub fn write_lines(&self, offset: usize, bytes: &[u8], copy_loop: CopyLoop) {
        assert!(offset.is_multiple_of(64) && CopyLoop::available().contains(&copy_loop));
        // SAFETY: that was just checked, and the room is inside the mapping.
        unsafe { copy_loop.copy(bytes, self.room(offset, bytes.len()).cast()) }
    }

    /// Copies `bytes` to `offset`.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the room is inside the mapping, and no slice ever points into that.
        unsafe { Payload::from(bytes).copy_to(self.room(offset, bytes.len()).cast()) }
    }
}
