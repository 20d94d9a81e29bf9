//! Reading and writing the memory of another process, through the kernel.

/// A process that has been shown to be the peer.
#[derive(Clone, Copy)]
pub struct Process(libc::pid_t);

impl Process {
    /// `pid` is the kernel's word for the peer in our namespace. Finding the peer's secret where it said
    /// proves both that the pid is right and that we are allowed to read.
    pub(crate) fn prove(pid: libc::pid_t, place: u64, secret: u128) -> Option<Self> {
        let mut found = [0; 16];
        // SAFETY: `found` is ours to write.
        let read = pid > 0 && unsafe { Self(pid).read(place, &raw mut found) };
        (read && found == secret.to_ne_bytes()).then_some(Self(pid))
    }

    /// Copies from an address in the process. After false, `into` holds arbitrary bytes.
    ///
    /// # Safety
    /// `into` must be valid for writes.
    pub unsafe fn read(self, from: u64, into: *mut [u8]) -> bool {
        // SAFETY: the caller vouches for `into`.
        unsafe { self.copy(libc::process_vm_readv, into, from) }
    }

    /// Copies to an address in the process. After false, any part may have been written.
    ///
    /// # Safety
    /// The process must have lent that memory for writing.
    pub unsafe fn write(self, from: *const [u8], to: u64) -> bool {
        // SAFETY: this call only reads the local side, and the kernel checks that.
        unsafe { self.copy(libc::process_vm_writev, from.cast_mut(), to) }
    }

    /// The kernel moves at most 2 GiB in a call, so a short transfer is resumed.
    ///
    /// # Safety
    /// `local` must be valid for what `call` does to it.
    unsafe fn copy(self, call: Call, local: *mut [u8], remote: u64) -> bool {
        let mut done = 0;
        while done < local.len() {
            let iov_len = local.len() - done;
            let here = libc::iovec { iov_base: local.cast::<u8>().wrapping_add(done).cast(), iov_len };
            let there = libc::iovec { iov_base: remote.wrapping_add(done as u64) as *mut _, iov_len };
            // SAFETY: `here` lies within `local`, and the kernel checks `there`.
            match unsafe { call(self.0, &here, 1, &there, 1, 0) } {
                moved @ 1.. => done += moved as usize,
                _ => return false,
            }
        }
        true
    }
}

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;
