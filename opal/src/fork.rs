//! Keeps a child made by `fork` away from its parent's connections.
//!
//! A child that kept a socket open would hide its parent's death from the peers, and one that used or
//! closed a worker would corrupt the parent's traffic.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

static FORKS: AtomicU32 = AtomicU32::new(0);
/// One bit for each descriptor up to Linux's default ceiling. The child's handler can take no lock.
static PRIVATE: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static WORDS_IN_USE: AtomicUsize = AtomicUsize::new(0);

fn watch_forks() {
    static ONCE: Once = Once::new();
    // SAFETY: the handler makes only async-signal-safe calls, and glibc forgets it if this library is unloaded.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Replaces each private descriptor rather than closing it, so that its owner in the child may still drop it.
extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    let Ok(inert) = rustix::event::eventfd(0, rustix::event::EventfdFlags::NONBLOCK) else { return };
    for (index, word) in PRIVATE[..WORDS_IN_USE.load(Relaxed)].iter().enumerate() {
        let word = word.load(Relaxed);
        for bit in (0..64).filter(|bit| word >> bit & 1 == 1) {
            // SAFETY: the bit is set only while a `Private` owns this descriptor, and it stays open.
            unsafe { libc::dup3(inert.as_raw_fd(), (index * 64 + bit) as i32, libc::O_CLOEXEC) };
        }
    }
}

/// Remembers the process in which it was made.
#[derive(Clone, Copy, Debug)]
pub struct OwnerProcess(u32);

impl OwnerProcess {
    /// The calling process.
    pub fn here() -> Self {
        watch_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether the caller is a child of that process. It costs one load.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}

/// A descriptor that a child made by `fork` does not inherit.
#[derive(Debug)]
pub struct Private<T: AsFd>(T);

impl<T: AsFd> Private<T> {
    /// Takes over a descriptor.
    pub fn new(owner: T) -> Self {
        watch_forks();
        let this = Self(owner);
        if let Some((index, bit)) = this.place() {
            WORDS_IN_USE.fetch_max(index + 1, Relaxed);
            PRIVATE[index].fetch_or(bit, Relaxed);
        }
        this
    }

    fn place(&self) -> Option<(usize, u64)> {
        let number = self.0.as_fd().as_raw_fd() as usize;
        (number / 64 < PRIVATE.len()).then_some((number / 64, 1 << (number % 64)))
    }
}

impl<T: AsFd> Drop for Private<T> {
    fn drop(&mut self) {
        if let Some((index, bit)) = self.place() {
            PRIVATE[index].fetch_and(!bit, Relaxed);
        }
    }
}

impl<T: AsFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsFd> AsFd for Private<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
