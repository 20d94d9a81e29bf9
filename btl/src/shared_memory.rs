//! Sealed memory that processes of one host map.

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use std::io;
use std::os::fd::OwnedFd;

const LARGE: usize = 1 << 20;

/// A mapping that other processes may write at any time.
#[derive(Debug)]
pub struct SharedMemory(*mut [u8]);

// SAFETY: the mapping belongs to no thread, and is reached only through raw pointers.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Zeroed memory that has no name, so it vanishes with its last user, and `/dev/shm` plays no part.
    /// The file is needed only until it has been handed to the others.
    pub fn create(label: &str, length: usize) -> io::Result<(Self, OwnedFd)> {
        weftline_opal::limits::check_file_size(length as u64)?;
        let file = memfd_create(label, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, length as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(&file)?, file))
    }

    /// Zeroed memory that no other process can map, for when none has to.
    pub fn private(length: usize) -> io::Result<Self> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), length, protection, MapFlags::PRIVATE) }?;
        Ok(Self(std::ptr::slice_from_raw_parts_mut(start.cast(), length)))
    }

    /// Maps a peer's memory, unless the peer could shrink it and so raise SIGBUS here.
    pub fn map(file: &OwnedFd) -> io::Result<Self> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
            return Err(io::Error::other(
                "its shared memory is unsealed (no F_SEAL_SHRINK), so it is not safe to map",
            ));
        }
        let length = fstat(file)?.st_size as usize;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let start = unsafe { mmap(std::ptr::null_mut(), length, protection, MapFlags::SHARED, file, 0) }?;
        let memory = Self(std::ptr::slice_from_raw_parts_mut(start.cast(), length));
        if length >= LARGE {
            weftline_opal::limits::check_memory()?;
        }
        Ok(memory)
    }

    /// All of it, from the start of a page.
    #[inline(always)]
    pub fn bytes(&self) -> *mut [u8] {
        self.0
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing may use it beyond its owner's life.
        let _ = unsafe { munmap(self.0.cast(), self.0.len()) };
    }
}
