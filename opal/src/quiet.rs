//! Polling a network less often while nothing comes, since each poll slows the traffic within the host.

use rustix::time::{ClockId, clock_gettime};

/// After this many polls that found nothing, one in each stride is made.
const POLLS: u32 = 128;
const STRIDE: u32 = 32;

/// Counts the polls since anything happened.
#[derive(Default)]
pub struct Quiet {
    polls: u32,
    /// The coarse time of the last one, so that a caller who polls rarely is never skipped.
    tick: i64,
}

impl Quiet {
    /// Whether to leave this poll out.
    #[inline]
    pub fn skips(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.polls > POLLS && {
            let tick = clock_gettime(ClockId::MonotonicCoarse).tv_nsec;
            std::mem::replace(&mut self.tick, tick) == tick && !self.polls.is_multiple_of(STRIDE)
        }
    }

    /// Something has happened, or is likely to.
    #[inline]
    pub fn end(&mut self) {
        self.polls = 0;
    }
}
