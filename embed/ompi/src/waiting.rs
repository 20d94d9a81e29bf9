//! Waiting that lets the rest of Open MPI move.

use crate::progress::{core_progress, poll, wake_sleepers};
use crate::senders::Communicators;
use crate::state::{Status, has_threads, is_threaded, with};
use crate::waiters::{Test, Ticket};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use weftline::Worker;
use weftline::raw::{Awaited, Failure, Idle, Rest, Room, SavedErrno, SenderWatch, WaitInfo, WaitWatch};

/// Non-blocking collectives move only in Open MPI's progress, which no descriptor announces.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// The polls of ours to each of Open MPI's, while we spin for a request of our own.
const OWN_POLLS: u32 = 128;
/// The polls to each rest while another component's window exists.
const WINDOW_POLLS_PER_REST: u32 = 512;
/// The same to each arming of the modules, which is when they look for a peer's death.
const WINDOW_POLLS_PER_ARMING: u32 = 64 * WINDOW_POLLS_PER_REST;

/// The polls of the latest of several waiters before it yields. An answer that comes by then spares two switches.
const SHARED_SPINS: u32 = 128;
/// How long a thread goes on polling once others do too. Waking it would cost a part of this.
const SHARE_FOR: Duration = Duration::from_micros(200);

/// Whether a non-blocking collective may be able to take its next step.
static HAS_FOREIGN_WORK: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn core_note_foreign_work() {
    HAS_FOREIGN_WORK.store(true, Relaxed);
}

/// Whether one of Weftline's has taken a step, which no poll of the engine shows if that was in a segment.
static HAS_STEPPED: AtomicBool = AtomicBool::new(false);

pub fn note_foreign_step() {
    HAS_STEPPED.store(true, Relaxed);
}

/// Weftline's non-blocking collectives that have not ended.
static PENDING_COLLECTIVES: AtomicU32 = AtomicU32::new(0);

#[unsafe(no_mangle)]
extern "C" fn core_note_pending_collectives(count: u32) {
    PENDING_COLLECTIVES.store(count, Relaxed);
}

thread_local! {
    /// Whether this thread holds a ticket.
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Waiter {
    idle: Idle,
    polls: u32,
    /// Each access to a window of another component may wait for Open MPI's progress at its target. So while one
    /// exists, that progress runs at every poll, and the wait never sleeps.
    has_windows: bool,
    awaited: Option<Awaited>,
    /// The shim's request that is awaited.
    room: Option<Room>,
    senders: SenderWatch,
    watch: WaitWatch,
    /// Whether its test is the shim's, which does not ask the engine.
    is_shims: bool,
    /// Whether that test is of one request.
    is_single: bool,
    /// Whether what is awaited may depend on other parts of Open MPI.
    is_foreign: bool,
    /// Under `MPI_THREAD_MULTIPLE`, once the first poll has not been enough.
    ticket: Option<Ticket>,
    /// Whether a callback has begun this wait inside another. That one counts as awake but cannot poll, so this one must.
    is_nested: bool,
    /// When this thread found that another had begun to wait after it.
    overtaken_since: Option<(Instant, Ticket)>,
}

impl Waiter {
    /// Blocks until `is_over`, which is told the failure once no sender is left.
    #[inline(always)]
    fn wait(mut self, mut is_over: impl FnMut(&mut Worker, Option<Failure>) -> bool) {
        let mut failure = None;
        loop {
            let polled = poll(|plugin, _| {
                let is_over = is_over(&mut plugin.worker, failure);
                match self.ticket {
                    Some(_) if is_over => {
                        IS_WAITING.set(self.is_nested);
                        plugin.waiters.leave();
                    }
                    None if !is_over && is_threaded() => {
                        self.is_nested = IS_WAITING.replace(true);
                        self.ticket = Some(plugin.waiters.enter());
                    }
                    _ => {}
                }
                (is_over, plugin.waiters.has_others())
            });
            let Some((happened, (false, has_others))) = polled else { break };
            let has_slept = if has_others || self.is_overtaken() {
                self.share(happened, has_others, &mut |worker| is_over(worker, failure))
            } else {
                self.pass_time(happened)
            };
            if has_slept {
                failure = self.check_senders();
            }
            if self.watch.is_due(&self.idle, has_slept) {
                self.look_at_wait(has_slept, &mut |worker| is_over(worker, failure));
            }
        }
        if self.watch.is_long() {
            with(|plugin| self.watch.end(&mut plugin.worker));
        }
    }

    /// The test keeps what it finds for the next poll.
    #[inline(never)]
    fn look_at_wait(&mut self, has_slept: bool, is_over: &mut Test<'_>) {
        let began = with(|plugin| {
            self.watch
                .begin_look(&mut plugin.worker, &self.idle, has_slept)
                .then_some(plugin.callbacks.progress)
        });
        let Some(progress) = began.flatten() else { return };
        if self.is_foreign {
            // SAFETY: no lock is held. A non-blocking collective of ours names itself when it is tested.
            unsafe { progress(false) };
        }
        with(|plugin| {
            is_over(&mut plugin.worker);
            let engine = plugin.engine();
            let is_named = engine.inquiry().is_some_and(|inquiry| !inquiry.needs.is_empty());
            if self.is_shims && !is_named {
                // SAFETY: the request was pending when the wait began, and the user holds it meanwhile.
                match self.room.map(|room| unsafe { engine.handle_of(room) }) {
                    Some(None) => {}
                    request => engine.note_request(request.flatten()),
                }
            }
            // Any other non-blocking collective moves on meanwhile, and may be what a peer is waiting for.
            let is_alone = PENDING_COLLECTIVES.load(Relaxed) == u32::from(self.is_foreign);
            let is_certain = !has_threads() && is_alone && (!self.is_foreign || (is_named && self.is_single));
            self.watch.end_look(&mut plugin.worker, WaitInfo { is_certain, internal_context: None });
        });
    }

    #[inline(always)]
    fn is_overtaken(&self) -> bool {
        self.ticket.is_some_and(|ticket| ticket.later_waits() > 0)
    }

    /// Passes the time beside other threads that wait, and says whether it has slept.
    #[inline(never)]
    fn share(&mut self, happened: bool, has_others: bool, is_over: &mut Test<'_>) -> bool {
        if self.polls < SHARED_SPINS && !self.is_overtaken() {
            self.polls += 1;
            return false;
        }
        if happened {
            self.idle = Idle::default();
        }
        // What has come was for another thread, which may need this core.
        if happened || self.is_overtaken() {
            self.idle.stop_spinning();
        }
        if self.is_foreign || self.is_nested || self.has_windows || !self.is_overtaken() {
            return self.pass_time(false);
        }
        let (since, then) = *self.overtaken_since.get_or_insert_with(|| (Instant::now(), Ticket::now()));
        if since.elapsed() < SHARE_FOR {
            return self.pass_time(false);
        }
        self.overtaken_since = None;
        let are_others_busy = then.finds_others_busy(since);
        if !has_others && !are_others_busy {
            self.ticket = Some(Ticket::now());
            return false;
        }
        sleep_until(is_over, are_others_busy);
        true
    }

    /// Says whether it has slept.
    #[inline(always)]
    fn pass_time(&mut self, happened: bool) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let rest = if happened {
            self.idle = Idle::default();
            Rest::Spun
        } else if self.has_windows && !self.polls.is_multiple_of(WINDOW_POLLS_PER_REST) {
            Rest::Spun
        } else {
            self.idle.rest()
        };
        if self.is_foreign
            || self.has_windows
            || HAS_FOREIGN_WORK.load(Relaxed)
            || matches!(rest, Rest::Sleep(_))
            || self.polls.is_multiple_of(if rest == Rest::Spun { OWN_POLLS } else { 8 })
        {
            self.run_ompi_progress(rest);
        }
        matches!(rest, Rest::Sleep(_))
    }

    #[inline(never)]
    fn run_ompi_progress(&mut self, rest: Rest) {
        let callbacks = with(|plugin| {
            // Another thread's call can end a wait too.
            wake_sleepers(plugin);
            plugin.callbacks
        });
        let Some(callbacks) = callbacks else { return };
        // SAFETY: this only reads a count.
        self.has_windows = unsafe { (callbacks.has_windows)() };
        match rest {
            Rest::Spun | Rest::Yielded => {}
            Rest::Sleep(_) if !self.has_windows => self.sleep(LONGEST_SLEEP),
            Rest::Sleep(_) if self.polls.is_multiple_of(WINDOW_POLLS_PER_ARMING) => {
                self.sleep(Duration::ZERO)
            }
            Rest::Sleep(_) => std::thread::yield_now(),
        }
        if HAS_FOREIGN_WORK.load(Relaxed) {
            HAS_FOREIGN_WORK.store(false, Relaxed);
        }
        // SAFETY: no lock is held.
        unsafe { (callbacks.progress)(false) };
        if HAS_STEPPED.load(Relaxed) {
            HAS_STEPPED.store(false, Relaxed);
            self.idle = Idle::default();
        }
    }

    /// Gives the failure once nobody is left who could send what is awaited.
    #[cold]
    fn check_senders(&mut self) -> Option<Failure> {
        if let Some(room) = self.room.filter(|_| self.awaited.is_none()) {
            // SAFETY: the request was pending when the wait began, and the user holds it meanwhile.
            self.awaited =
                with(|plugin| unsafe { plugin.engine().handle_of(room) }).flatten().map(Awaited::Request);
        }
        self.senders.check(self.awaited?, &self.idle, &mut Communicators)
    }

    fn sleep(&mut self, longest: Duration) {
        let Some(nap) = with(|plugin| plugin.worker.begin_nap(&self.idle, longest)) else { return };
        // SAFETY: the worker lives until `MPI_Finalize`, which no wait may overlap.
        unsafe { nap.sleep() };
        with(|plugin| nap.end(plugin.engine()));
        if core_progress() != 0 {
            self.idle = Idle::default();
        }
    }
}

/// Leaves the polling to other threads, unless the last of them has gone meanwhile.
fn sleep_until(is_over: &mut Test<'_>, are_others_busy: bool) {
    let alarm = with(|plugin| {
        let may_sleep = (are_others_busy || plugin.waiters.has_others()) && !is_over(&mut plugin.worker);
        // SAFETY: the test is borrowed until this thread has risen, below.
        may_sleep.then(|| unsafe { plugin.waiters.add_sleeper(is_over, are_others_busy) })
    });
    if let Some(alarm) = alarm.flatten() {
        alarm.sleep(are_others_busy);
        with(|plugin| plugin.waiters.remove_sleeper(&alarm));
    }
}

/// Blocks until `ready` gives a status. It is told the failure once no sender is left.
#[inline(always)]
pub fn wait_for(
    awaited: Awaited,
    mut ready: impl FnMut(&mut Worker, Option<Failure>) -> Option<Status>,
) -> Status {
    let mut found = None;
    Waiter { awaited: Some(awaited), ..Waiter::default() }.wait(|worker, failure| {
        if found.is_none() {
            found = ready(worker, failure);
        }
        found.is_some()
    });
    found.unwrap_or(Status::FAILED)
}

/// Blocks until `ready` gives a value. `None` if there is no worker.
#[inline(always)]
pub fn wait_until<T>(mut ready: impl FnMut(&mut Worker) -> Option<T>) -> Option<T> {
    let mut found = None;
    Waiter::default().wait(|worker, _| {
        if found.is_none() {
            found = ready(worker);
        }
        found.is_some()
    });
    found
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_wait(
    ready: unsafe extern "C" fn(*mut c_void) -> bool,
    state: *mut c_void,
    foreign: bool,
    single: bool,
    room: Option<Room>,
) {
    let _errno = SavedErrno::now();
    let mut is_over = false;
    Waiter { room, is_shims: true, is_single: single, is_foreign: foreign, ..Waiter::default() }.wait(
        |_, _| {
            // SAFETY: the shim passes a function with its state, which reads only requests and so may run on any thread.
            is_over = is_over || unsafe { ready(state) };
            is_over
        },
    );
}
