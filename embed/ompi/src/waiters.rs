//! The threads that wait at once. One polls, and wakes the others.
//!
//! The latest to begin a wait spins. The others only poll between yields, and soon go to sleep, each leaving its test
//! with whoever polls. All of this is guarded by the plug-in's lock, which no sleeper holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::Thread;
use std::time::{Duration, Instant};
use weftline::Worker;

/// A sleeper that is not to be woken when the last poller leaves looks for itself this often.
const LOOK_AFTER: Duration = Duration::from_micros(500);
/// While other threads begin this many waits in that time, one of them will poll again before a wake-up could arrive.
const BUSY: u32 = 8;
/// Any other sleeper still looks now and then whether a sender is left.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Counts the waits that have begun. Only the lock's holder changes it.
static WAITS: AtomicU32 = AtomicU32::new(0);

/// Says whether a wait is over. It is called under the lock, on any thread.
pub type Test<'a> = dyn FnMut(&mut Worker) -> bool + 'a;

/// One thread's wait.
#[derive(Clone, Copy)]
pub struct Ticket(u32);

impl Ticket {
    /// The waits that have begun after this one.
    #[inline(always)]
    pub fn later_waits(self) -> u32 {
        WAITS.load(Relaxed).wrapping_sub(self.0)
    }

    /// Stands for the present moment.
    pub fn now() -> Self {
        Self(WAITS.load(Relaxed))
    }

    /// Whether other threads have been waiting in quick succession since `since`, when this was the present.
    pub fn finds_others_busy(self, since: Instant) -> bool {
        u128::from(self.later_waits() / BUSY) > since.elapsed().as_nanos() / LOOK_AFTER.as_nanos()
    }
}

/// Ends one sleep.
pub struct Alarm {
    thread: Thread,
    has_rung: AtomicBool,
}

struct Sleeper {
    alarm: Arc<Alarm>,
    test: *mut Test<'static>,
    /// Whether it takes over when the last poller leaves.
    is_successor: bool,
}

#[derive(Default)]
pub struct Waiters {
    /// The waiting threads that are not among the sleepers.
    awake: u32,
    sleepers: Vec<Sleeper>,
}

impl Waiters {
    #[inline(always)]
    pub fn enter(&mut self) -> Ticket {
        self.awake += 1;
        WAITS.store(WAITS.load(Relaxed).wrapping_add(1), Relaxed);
        Ticket::now()
    }

    #[inline(always)]
    pub fn leave(&mut self) {
        self.awake -= 1;
        if self.awake == 0
            && let Some(position) = self.sleepers.iter().position(|sleeper| sleeper.is_successor)
        {
            self.wake(position);
        }
    }

    /// Whether any but the caller is awake.
    #[inline(always)]
    pub fn has_others(&self) -> bool {
        self.awake > 1
    }

    #[inline(always)]
    pub fn has_sleepers(&self) -> bool {
        !self.sleepers.is_empty()
    }

    #[cold]
    fn wake(&mut self, position: usize) {
        self.awake += 1;
        let alarm = self.sleepers.swap_remove(position).alarm;
        alarm.has_rung.store(true, Relaxed);
        alarm.thread.unpark();
    }

    /// Wakes the sleepers whose waits are over.
    #[inline(never)]
    pub fn wake_those_ready(&mut self, worker: &mut Worker) {
        for position in (0..self.sleepers.len()).rev() {
            // SAFETY: a sleeper keeps its test, and leaves it alone, for as long as it is listed.
            if unsafe { (*self.sleepers[position].test)(worker) } {
                self.wake(position);
            }
        }
    }

    /// Lists this thread as a sleeper. [`Alarm::sleep`] and [`Waiters::remove_sleeper`] must follow.
    ///
    /// # Safety
    /// The test must stay valid and otherwise unused until then.
    pub unsafe fn add_sleeper(&mut self, test: *mut Test<'_>, are_others_busy: bool) -> Arc<Alarm> {
        // SAFETY: only the lifetime changes, which the caller vouches for.
        let test = unsafe { std::mem::transmute::<*mut Test<'_>, *mut Test<'static>>(test) };
        self.awake -= 1;
        let alarm = Arc::new(Alarm { thread: std::thread::current(), has_rung: AtomicBool::new(false) });
        self.sleepers.push(Sleeper { alarm: alarm.clone(), test, is_successor: !are_others_busy });
        alarm
    }

    /// Takes this thread off the list, unless whoever woke it has.
    pub fn remove_sleeper(&mut self, own: &Arc<Alarm>) {
        if let Some(position) = self.sleepers.iter().position(|sleeper| Arc::ptr_eq(&sleeper.alarm, own)) {
            self.sleepers.swap_remove(position);
            self.awake += 1;
        }
    }
}

impl Alarm {
    /// Sleeps until it rings, or the thread has to look for itself. It takes no lock meanwhile.
    pub fn sleep(&self, are_others_busy: bool) {
        let began = Instant::now();
        while !self.has_rung.load(Relaxed) && began.elapsed() < LONGEST_SLEEP {
            let (ticket, since) = (Ticket::now(), Instant::now());
            std::thread::park_timeout(if are_others_busy { LOOK_AFTER } else { LONGEST_SLEEP });
            if are_others_busy && !ticket.finds_others_busy(since) {
                return;
            }
        }
    }
}
