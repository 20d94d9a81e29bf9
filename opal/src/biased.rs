//! A lock that costs no atomic instruction while one thread has it to itself.
//!
//! A thread that takes it many times in a row becomes its owner, and then only sets a flag. Another thread ends that
//! by having the kernel put a memory barrier on every thread of the process, and waits for the flag to clear.
#![allow(unsafe_code)]

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use rustix::thread::{MembarrierCommand, membarrier};
use std::cell::UnsafeCell;
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, compiler_fence};

/// Together these cost far more than the barrier that takes the lock away again.
const STREAK: u32 = 1024;

/// A thread that has been the owner. It has a flag of its own, since it may learn late that it no longer is.
pub struct Seat {
    thread: usize,
    is_inside: AtomicBool,
}

static NOBODY: Seat = Seat { thread: 0, is_inside: AtomicBool::new(false) };
static HAS_BARRIER: AtomicBool = AtomicBool::new(false);

/// Shows that the lock is held, and how.
#[repr(transparent)]
#[must_use]
pub struct Held(Option<&'static Seat>);

struct History {
    last_thread: usize,
    streak: u32,
    /// They are never freed. The C library reuses the ids of threads that have ended.
    seats: Vec<&'static Seat>,
}

/// It is not reentrant.
pub struct BiasedLock {
    owner: AtomicPtr<Seat>,
    mutex: RawMutex,
    history: UnsafeCell<History>,
    has_several_users: AtomicBool,
}

// SAFETY: the history is reached only under the mutex.
unsafe impl Sync for BiasedLock {}

#[inline(always)]
fn this_thread() -> usize {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() as usize }
}

/// Lets locks have owners, soon. The kernel takes milliseconds to allow the barrier, so a thread of its own asks.
pub fn prepare() {
    static ASKED: Once = Once::new();
    let register =
        || HAS_BARRIER.store(membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok(), Release);
    // Without it, the locks are ordinary ones.
    ASKED.call_once(|| _ = crate::process::spawn("weftline", register));
}

impl BiasedLock {
    /// It has no owner yet.
    #[allow(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self {
            owner: AtomicPtr::new((&raw const NOBODY).cast_mut()),
            mutex: RawMutex::INIT,
            has_several_users: AtomicBool::new(false),
            history: UnsafeCell::new(History { last_thread: 0, streak: 0, seats: Vec::new() }),
        }
    }

    #[inline(always)]
    fn owner(&self) -> &'static Seat {
        // SAFETY: it always points to a seat, and none is freed.
        unsafe { &*self.owner.load(Acquire) }
    }

    /// Whether more than one thread has ever taken it.
    pub fn has_several_users(&self) -> bool {
        self.has_several_users.load(Relaxed)
    }

    fn set_owner(&self, seat: &'static Seat) {
        self.owner.store(std::ptr::from_ref(seat).cast_mut(), Release);
    }

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> Held {
        let seat = self.owner();
        if seat.thread == this_thread() {
            seat.is_inside.store(true, Relaxed);
            // The other thread's barrier makes this a real fence where that matters.
            compiler_fence(SeqCst);
            if std::ptr::eq(self.owner(), seat) {
                return Held(Some(seat));
            }
            seat.is_inside.store(false, Release);
        }
        self.lock_mutex();
        Held(None)
    }

    #[inline(never)]
    fn lock_mutex(&self) {
        self.mutex.lock();
        let owner = self.owner();
        if !std::ptr::eq(owner, &NOBODY) {
            self.set_owner(&NOBODY);
            membarrier(MembarrierCommand::PrivateExpedited).expect("the kernel has allowed the barrier");
            while owner.is_inside.load(Acquire) {
                std::thread::yield_now();
            }
        }
        // SAFETY: the mutex is held.
        let history = unsafe { &mut *self.history.get() };
        let thread = this_thread();
        if ![0, thread].contains(&history.last_thread) {
            self.has_several_users.store(true, Relaxed);
        }
        history.streak = if history.last_thread == thread { history.streak + 1 } else { 0 };
        history.last_thread = thread;
        if history.streak == STREAK {
            history.streak = 0;
            if HAS_BARRIER.load(Acquire) {
                self.set_owner(history.seat_of(thread));
            }
        }
    }

    /// Lets go of it.
    ///
    /// # Safety
    /// `held` must be what this lock has given this thread.
    #[inline(always)]
    pub unsafe fn unlock(&self, Held(seat): Held) {
        match seat {
            Some(seat) => seat.is_inside.store(false, Release),
            // SAFETY: the caller holds the mutex.
            None => unsafe { self.mutex.unlock() },
        }
    }
}

/// A value under such a lock.
pub struct Biased<T> {
    lock: BiasedLock,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only under the lock.
unsafe impl<T: Send> Sync for Biased<T> {}

impl<T> Biased<T> {
    /// The lock has no owner yet.
    pub fn new(value: T) -> Self {
        prepare();
        Self { lock: BiasedLock::new(), value: UnsafeCell::new(value) }
    }

    /// Lends the value. A panic meanwhile ends the process.
    ///
    /// # Safety
    /// `action` must not come back here.
    #[inline(always)]
    pub unsafe fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let held = self.lock.lock();
        // SAFETY: the lock keeps other threads out, and the caller this one.
        let result = crate::process::abort_on_panic(|| action(unsafe { &mut *self.value.get() }));
        // SAFETY: it was taken above.
        unsafe { self.lock.unlock(held) };
        result
    }
}

impl History {
    fn seat_of(&mut self, thread: usize) -> &'static Seat {
        if let Some(seat) = self.seats.iter().find(|seat| seat.thread == thread) {
            return seat;
        }
        let seat = Box::leak(Box::new(Seat { thread, is_inside: AtomicBool::new(false) }));
        self.seats.push(seat);
        seat
    }
}

#[test]
fn threads_exclude_each_other_while_ownership_comes_and_goes() {
    use std::sync::atomic::AtomicU64;
    static LOCK: BiasedLock = BiasedLock::new();
    const TURNS: u64 = 300_000;
    prepare();
    while !HAS_BARRIER.load(Acquire) {
        std::thread::yield_now();
    }
    let (count, owned) = (AtomicU64::new(0), AtomicU64::new(0));
    let work = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..TURNS {
            let held = LOCK.lock();
            // Each is two steps, so an update is lost unless the lock works.
            count.store(count.load(Relaxed) + 1, Relaxed);
            owned.store(owned.load(Relaxed) + u64::from(held.0.is_some()), Relaxed);
            // SAFETY: it was just taken.
            unsafe { LOCK.unlock(held) };
            if rng.u32(..3 * STREAK) == 0 {
                std::thread::sleep(std::time::Duration::from_micros(300));
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || work(seed))));
    assert_eq!(count.into_inner(), 3 * TURNS);
    assert!((1..3 * TURNS).contains(&owned.into_inner()));
}
