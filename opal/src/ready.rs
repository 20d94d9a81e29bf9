//! Asking an epoll set what is ready.
//!
//! Not through rustix, whose call leaves an unused argument undefined, which valgrind reports to our users.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

const MOST: usize = 32;

/// The tokens of some of the descriptors that are ready.
pub struct Ready {
    events: [MaybeUninit<libc::epoll_event>; MOST],
    filled: std::ops::Range<usize>,
}

impl Ready {
    /// Those that are ready now.
    #[inline]
    pub fn now(epoll: impl AsFd) -> Self {
        let mut ready = Self::none();
        // Without a wait there is no interruption, and every other error needs a wrong argument.
        let _ = ready.fill(epoll, 0);
        ready
    }

    /// Sleeps until there is one.
    pub fn wait(epoll: impl AsFd) -> io::Result<Self> {
        let mut ready = Self::none();
        match ready.fill(epoll, -1) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(ready),
        }
    }

    fn none() -> Self {
        Self { events: [MaybeUninit::uninit(); MOST], filled: 0..0 }
    }

    fn fill(&mut self, epoll: impl AsFd, timeout: libc::c_int) -> io::Result<()> {
        let (epoll, room) = (epoll.as_fd().as_raw_fd(), self.events.as_mut_ptr().cast());
        // SAFETY: there is room for `MOST` events.
        let count = unsafe { libc::epoll_wait(epoll, room, MOST as _, timeout) };
        self.filled = 0..usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        Ok(())
    }

    /// Whether none is left.
    pub fn is_empty(&self) -> bool {
        self.filled.is_empty()
    }
}

impl Iterator for Ready {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        // SAFETY: the kernel has written these.
        self.filled.next().map(|index| unsafe { self.events[index].assume_init() }.u64)
    }
}
