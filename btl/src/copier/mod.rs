//! Copying into memory that another core will read, by the loop that is fastest between the two.

mod choice;
pub(crate) mod library;
mod loops;

pub use loops::CopyLoop;

use choice::CopyChoice;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

const LONG: usize = 8 << 10;
const LINE: usize = 64;

/// It has a choice for payloads under `LONG`, and one for the rest.
pub struct Copier([CopyChoice; 2]);

impl Default for Copier {
    fn default() -> Self {
        Self([(); 2].map(|()| CopyChoice::new(CopyLoop::available())))
    }
}

fn now_with_stores_done() -> Instant {
    fence(SeqCst);
    Instant::now()
}

impl Copier {
    /// The loop for a payload, and whether to time it.
    #[inline]
    pub(crate) fn choose(&mut self, length: usize) -> (CopyLoop, bool) {
        if length < choice::SMALLEST {
            return (CopyLoop::Library, false);
        }
        self.0[usize::from(length >= LONG)].next(length)
    }

    /// Runs a copy in the way that was chosen.
    #[inline]
    pub(crate) fn run(
        &mut self,
        length: usize,
        (copy_loop, is_timed): (CopyLoop, bool),
        copy: impl FnOnce(CopyLoop),
    ) {
        let began = is_timed.then(now_with_stores_done);
        copy(copy_loop);
        if let Some(began) = began {
            let nanoseconds = (now_with_stores_done() - began).as_nanos() as u64;
            self.0[usize::from(length >= LONG)].record(length, nanoseconds);
        }
    }

    /// Copies, so that the bytes are visible before any later store.
    ///
    /// # Safety
    /// `to` must be valid for as many bytes, and not overlap them.
    pub unsafe fn copy(&mut self, from: &[u8], to: *mut u8) {
        let (head, lines) = from.split_at(to.align_offset(LINE).min(from.len()));
        let way = self.choose(lines.len());
        // SAFETY: the promise is the same, and the lines begin where a cache line does.
        unsafe {
            head.as_ptr().copy_to_nonoverlapping(to, head.len());
            self.run(lines.len(), way, |copy_loop| copy_loop.copy(lines, to.add(head.len())));
        }
    }
}
