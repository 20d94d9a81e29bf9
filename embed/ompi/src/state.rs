//! The process's one worker, and the lock that it has under `MPI_THREAD_MULTIPLE`.

use crate::waiters::Waiters;
use std::cell::UnsafeCell;
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weftline::Worker;
use weftline::raw::biased::{self, BiasedLock, Held};
use weftline::raw::{Engine, Failure, Outcome, Room, Watched};

pub const ANY_PEER: u32 = u32::MAX;

/// The size of `core_room` in `core.h`.
const _: () = assert!(Room::SIZE == 256);

pub const OK: u32 = 0;
pub const PENDING: u32 = 1;
pub const TRUNCATED: u32 = 2;
const CANCELLED: u32 = 3;
pub const FAILED: u32 = 4;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    length: usize,
    rank: u32,
    tag: i32,
    pub code: u32,
}

impl Status {
    pub const FAILED: Self = Self { length: 0, rank: 0, tag: 0, code: FAILED };

    /// An MPI error code cannot carry a peer's name, and the launcher may lose it, so the rank prints it.
    #[inline(always)]
    pub fn of(outcome: Outcome, worker: &Worker) -> Self {
        #[cold]
        fn code(failure: Failure, outcome: &Outcome, worker: &Worker) -> u32 {
            match failure {
                Failure::Truncated(_) => TRUNCATED,
                Failure::Cancelled => CANCELLED,
                _ => {
                    worker.context().diagnostics().error(worker.error(failure, outcome));
                    FAILED
                }
            }
        }
        let code = outcome.failure.map_or(OK, |failure| code(failure, &outcome, worker));
        Self { length: outcome.length, rank: outcome.rank, tag: outcome.tag, code }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Callbacks {
    pub complete: unsafe extern "C" fn(Room, &Status),
    pub progress: unsafe extern "C" fn(bool),
    pub has_windows: unsafe extern "C" fn() -> bool,
    pub sender: unsafe extern "C" fn(u32, u32, &mut u32) -> bool,
    pub is_sender: unsafe extern "C" fn(u32, *const c_char, u32) -> bool,
}

#[repr(C)]
pub struct Job {
    pub name: *const c_char,
    pub rank: u32,
    pub size: u32,
    pub one_host: bool,
    pub threaded: bool,
    pub callbacks: Callbacks,
}

pub struct Plugin {
    pub worker: Worker,
    pub callbacks: Callbacks,
    pub waiters: Waiters,
    pub lull: Lull,
}

/// A run of turns of Open MPI's progress loop in which nothing has happened.
#[derive(Default)]
pub struct Lull {
    pub idle_turns: u32,
    /// The turns that may read `words` instead of polling. Any use of the worker ends them.
    pub skips_left: u32,
    pub words: Watched,
}

#[inline(always)]
pub fn engine(worker: &mut Worker) -> &mut Engine {
    // SAFETY: the plug-in never replaces the engine, and makes no request through the safe API.
    unsafe { worker.engine() }
}

impl Plugin {
    #[inline(always)]
    pub fn engine(&mut self) -> &mut Engine {
        engine(&mut self.worker)
    }
}

struct Shared(UnsafeCell<Option<Plugin>>);

// SAFETY: either MPI's thread level lets one thread in at a time, or `with` takes the lock.
unsafe impl Sync for Shared {}

static PLUGIN: Shared = Shared(UnsafeCell::new(None));
static THREADED: AtomicBool = AtomicBool::new(false);
static LOCK: BiasedLock = BiasedLock::new();

/// # Safety
/// No other thread may be in the core, as MPI requires of `MPI_Init` and `MPI_Finalize`.
pub unsafe fn replace(plugin: Option<Plugin>, threaded: bool) -> Option<Plugin> {
    THREADED.store(threaded, Relaxed);
    if threaded {
        biased::prepare();
    }
    // SAFETY: the caller is alone.
    unsafe { std::ptr::replace(PLUGIN.0.get(), plugin) }
}

/// `None` outside of `MPI_Init` and `MPI_Finalize`, and in a child made by `fork`.
///
/// `action` must not call into Open MPI other than to pack and unpack, since that may come back here.
#[inline(always)]
pub fn with<T>(action: impl FnOnce(&mut Plugin) -> T) -> Option<T> {
    let held = is_threaded().then(|| LOCK.lock());
    // SAFETY: this thread is alone, and `action` does not come back here.
    let plugin = unsafe { &mut *PLUGIN.0.get() }.as_mut();
    let result = match plugin {
        Some(plugin) if !plugin.worker.is_inherited() => {
            plugin.lull.skips_left = 0;
            Some(action(plugin))
        }
        _ => None,
    };
    if let Some(held) = held {
        // SAFETY: it was taken above. A panic ends the process, and so cannot leave it held.
        unsafe { LOCK.unlock(held) };
    }
    result
}

/// Says whether a poll would surely find nothing, and then counts it as made.
#[inline(always)]
pub fn skip_poll() -> bool {
    if is_threaded() {
        return false;
    }
    // SAFETY: this thread is alone.
    let Some(Plugin { worker, lull, .. }) = (unsafe { &mut *PLUGIN.0.get() }) else { return false };
    // SAFETY: `with` has not lent the worker since the words were noted, and this is the process that has mapped them.
    let skips = lull.skips_left > 0 && !worker.is_inherited() && unsafe { lull.words.is_unchanged() };
    lull.skips_left -= u32::from(skips);
    skips
}

#[inline(always)]
pub fn is_threaded() -> bool {
    THREADED.load(Relaxed)
}

/// Whether more than one thread has called.
pub fn has_threads() -> bool {
    LOCK.has_several_users()
}

#[unsafe(no_mangle)]
extern "C" fn core_lock() -> Held {
    LOCK.lock()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_unlock(held: Held) {
    // SAFETY: the shim passes what `core_lock` gave it.
    unsafe { LOCK.unlock(held) };
}
