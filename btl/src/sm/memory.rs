//! Sealed shared memory.

use crate::Payload;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;

/// A mapping of `BYTES` bytes that other processes may write at any time.
pub struct Memory<const BYTES: usize>(*mut u8);

// SAFETY: the mapping belongs to no thread, and is reached only through atomics and raw copies.
unsafe impl<const BYTES: usize> Send for Memory<BYTES> {}
// SAFETY: as above. Other processes race with every access anyway.
unsafe impl<const BYTES: usize> Sync for Memory<BYTES> {}

impl<const BYTES: usize> Memory<BYTES> {
    /// Zeroed memory that has no name, so it vanishes with its last user, and `/dev/shm` plays no part.
    pub fn create(label: &str) -> io::Result<(Self, OwnedFd)> {
        weftline_opal::limits::check_file_size(BYTES as u64)?;
        let file = memfd_create(label, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, BYTES as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(&file)?, file))
    }

    /// Maps a peer's memory, unless the peer could shrink it and so raise SIGBUS here.
    pub fn map(file: &OwnedFd) -> io::Result<Self> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) || fstat(file)?.st_size != BYTES as i64 {
            return Err(io::Error::other("its shared memory is unsealed or has the wrong size"));
        }
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let start = unsafe {
            mmap(std::ptr::null_mut(), BYTES, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, 0)
        }?;
        Ok(Self(start.cast()))
    }

    /// The `index`th 64-bit word.
    #[inline(always)]
    pub fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < BYTES / 8);
        // SAFETY: the word is aligned and inside the mapping, which outlives the borrow.
        unsafe { AtomicU64::from_ptr(self.0.cast::<u64>().add(index)) }
    }

    /// The bytes at `offset`, if they are all inside.
    #[inline(always)]
    pub fn read(&self, offset: usize, length: usize) -> Option<Payload<'_>> {
        // SAFETY: the range was just checked, and the mapping outlives the borrow.
        (offset <= BYTES && length <= BYTES - offset)
            .then(|| unsafe { Payload::shared(self.0.add(offset), length) })
    }

    /// Starts to take the line at `offset` from other processors' caches, for a write that will come.
    #[inline(always)]
    pub fn claim_line(&self, offset: usize) {
        let _line = self.0.wrapping_add(offset);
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
        std::ptr::slice_from_raw_parts_mut(self.0.wrapping_add(offset), length)
    }

    /// Copies `bytes` to `offset`.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the room is inside the mapping, and no slice ever points into that.
        unsafe { Payload::from(bytes).copy_to(self.room(offset, bytes.len()).cast()) }
    }
}

impl<const BYTES: usize> Drop for Memory<BYTES> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and every borrow of it has ended.
        let _ = unsafe { munmap(self.0.cast(), BYTES) };
    }
}
