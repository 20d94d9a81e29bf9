//! How a blocked call passes the time: it spins, then yields, then sleeps.

use rustix::event::{PollFd, PollFlags, poll};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};
use weftline_opal::crowd;
use weftline_pml::Engine;

/// The polls between two looks at the clock while it spins.
const POLLS_PER_LOOK: u32 = 64;
/// After this, even a slow yield no longer shows in the wait.
const SPIN_FOR: Duration = Duration::from_micros(50);
/// Waking costs tens of microseconds, which is little beside this.
const YIELD_FOR: Duration = Duration::from_millis(2);
/// The first sleep is short, because a module may miss a frame that arrives just as it is armed.
const FIRST_SLEEP: Duration = Duration::from_millis(1);
/// No descriptor tells of a death within the host. Modules look for one when they are armed.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
const MOST_MODULES: usize = 16;

/// What an idle caller did, or should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// It spun.
    Spun,
    /// It gave up the processor for a moment.
    Yielded,
    /// It should take a [`Nap`] of at most this long.
    Sleep(Duration),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Fresh,
    Spinning,
    Yielding,
    Sleeping,
}

/// The state of one wait. Start afresh whenever something happens.
#[derive(Default)]
pub struct Idle {
    phase: Phase,
    spins_left: u32,
    since: Option<Instant>,
}

impl Idle {
    /// Passes the time after a poll that found nothing.
    #[inline(always)]
    pub fn rest(&mut self) -> Rest {
        if self.spins_left == 0 {
            return self.rest_longer();
        }
        self.spins_left -= 1;
        if self.since.is_some() {
            std::hint::spin_loop();
        }
        Rest::Spun
    }

    /// For a thread that would keep others from their work.
    pub fn stop_spinning(&mut self) {
        if matches!(self.phase, Phase::Fresh | Phase::Spinning) {
            self.phase = Phase::Yielding;
            self.spins_left = 0;
        }
    }

    #[inline(never)]
    fn rest_longer(&mut self) -> Rest {
        if self.phase == Phase::Fresh && !crowd::is_crowded() {
            self.phase = Phase::Spinning;
            self.spins_left = 4 * POLLS_PER_LOOK;
            return Rest::Spun;
        }
        let now = Instant::now();
        let waited = now - *self.since.get_or_insert(now);
        if self.phase == Phase::Spinning && waited < SPIN_FOR {
            self.spins_left = POLLS_PER_LOOK;
            return Rest::Spun;
        }
        if waited <= YIELD_FOR {
            self.phase = Phase::Yielding;
            crowd::yield_now();
            return Rest::Yielded;
        }
        let is_first = std::mem::replace(&mut self.phase, Phase::Sleeping) != Phase::Sleeping;
        Rest::Sleep(if is_first { FIRST_SLEEP } else { waited.min(LONGEST_SLEEP) })
    }

    /// When it first looked at the clock, a few hundred polls after something last happened.
    #[inline(always)]
    pub fn since(&self) -> Option<Instant> {
        self.since
    }

    /// How long nothing has happened.
    pub fn duration(&self) -> Duration {
        self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// One sleep on all of an engine's modules. The engine is not borrowed meanwhile, so a lock can be let go.
pub struct Nap {
    descriptors: [RawFd; MOST_MODULES],
    count: usize,
    longest: Duration,
}

impl Nap {
    /// Arms the modules. [`Nap::end`] must follow.
    pub fn begin(engine: &mut Engine, longest: Duration) -> Self {
        let mut nap = Self { descriptors: [-1; MOST_MODULES], count: 0, longest };
        if engine.has_deadlines() {
            nap.longest = longest.min(FIRST_SLEEP);
        }
        if !engine.bml().arm() {
            nap.longest = Duration::ZERO;
        }
        for descriptor in engine.bml().descriptors() {
            match (descriptor, nap.descriptors.get_mut(nap.count)) {
                (Some(descriptor), Some(place)) => {
                    (*place, nap.count) = (descriptor.as_raw_fd(), nap.count + 1)
                }
                _ => nap.longest = nap.longest.min(FIRST_SLEEP),
            }
        }
        nap
    }

    /// Has one more descriptor end the sleep.
    ///
    /// # Safety
    /// It must outlive the nap.
    pub(crate) unsafe fn also_watch(&mut self, descriptor: BorrowedFd<'_>) {
        match self.descriptors.get_mut(self.count) {
            Some(place) => (*place, self.count) = (descriptor.as_raw_fd(), self.count + 1),
            None => self.longest = self.longest.min(FIRST_SLEEP),
        }
    }

    /// Sleeps until a module has work, a signal comes, or the time is up.
    ///
    /// # Safety
    /// The engine must not have been dropped.
    pub unsafe fn sleep(&self) {
        let Some(&first) = self.descriptors[..self.count].first() else {
            return std::thread::sleep(self.longest.min(FIRST_SLEEP));
        };
        // SAFETY: a module keeps its descriptor for as long as it lives.
        let borrow = |fd: RawFd| unsafe { BorrowedFd::borrow_raw(if fd < 0 { first } else { fd }) };
        let mut watched = self.descriptors.map(|fd| PollFd::from_borrowed_fd(borrow(fd), PollFlags::IN));
        let _ = poll(&mut watched[..self.count], self.longest.try_into().ok().as_ref());
    }

    /// Disarms the modules.
    pub fn end(self, engine: &mut Engine) {
        engine.bml().disarm();
        engine.wake();
    }
}
