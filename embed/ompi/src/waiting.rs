//! Progress, and waiting that lets the rest of Open MPI move.

use crate::senders::Communicators;
use crate::state::{Plugin, Status, with};
use std::ffi::{c_int, c_void};
use std::time::Duration;
use weftline::raw::{Awaited, Failure, Idle, Rest, Room, SavedErrno, SenderWatch};

/// Non-blocking collectives move only in Open MPI's progress, which no descriptor announces.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// The polls of ours to each of Open MPI's, while we spin for a request of our own.
const OWN_POLLS: u32 = 128;
/// The polls to each rest while a window exists.
const WINDOW_POLLS_PER_REST: u32 = 32;
/// The same to each arming of the modules, which is when they look for a peer's death.
const WINDOW_POLLS_PER_ARMING: u32 = 1024 * WINDOW_POLLS_PER_REST;

/// Completes requests one at a time and outside the lock, since their callbacks may start others.
#[inline(never)]
fn complete_requests() {
    while let Some(Some((complete, room, status))) = with(|plugin| {
        let (room, outcome) = plugin.engine().next_completion()?;
        Some((plugin.callbacks.complete, room, Status::of(outcome, &plugin.worker)))
    }) {
        // SAFETY: the room is in a request of the shim's, which ends once.
        unsafe { complete(room, &status) };
    }
}

/// Polls once, and then gives what `look` finds under the same lock. `None` if there is no worker.
#[inline(always)]
fn poll<T>(look: impl FnOnce(&mut Plugin) -> T) -> Option<(bool, T)> {
    let (happened, completed, found) = with(|plugin| {
        let engine = plugin.engine();
        (engine.progress(), engine.has_completions(), look(plugin))
    })?;
    if completed {
        complete_requests();
    }
    Some((happened || completed, found))
}

#[unsafe(no_mangle)]
pub extern "C" fn core_progress() -> c_int {
    let _errno = SavedErrno::now();
    poll(|_| ()).is_some_and(|(happened, ())| happened).into()
}

#[derive(Default)]
struct Waiter {
    idle: Idle,
    polls: u32,
    /// Each access to a window may wait for Open MPI's progress at its target. So while a window exists, that progress
    /// runs at every poll, and the wait never sleeps.
    has_windows: bool,
    awaited: Option<Awaited>,
    /// The request that is awaited, until its handle is needed.
    room: Option<Room>,
    senders: SenderWatch,
    /// Set once nobody is left who could send what is awaited.
    failure: Option<Failure>,
}

impl Waiter {
    #[inline(always)]
    fn pass_time(&mut self, happened: bool, foreign: bool) {
        self.polls = self.polls.wrapping_add(1);
        let rest = if happened {
            self.idle = Idle::default();
            Rest::Spun
        } else if self.has_windows && !self.polls.is_multiple_of(WINDOW_POLLS_PER_REST) {
            Rest::Spun
        } else {
            self.idle.rest()
        };
        if foreign
            || self.has_windows
            || matches!(rest, Rest::Sleep(_))
            || self.polls.is_multiple_of(if rest == Rest::Spun { OWN_POLLS } else { 8 })
        {
            self.give_way(rest);
        }
    }

    #[cold]
    fn give_way(&mut self, rest: Rest) {
        let Some(callbacks) = with(|plugin| plugin.callbacks) else { return };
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
        // SAFETY: no lock is held.
        unsafe { (callbacks.progress)() };
    }

    fn sleep(&mut self, longest: Duration) {
        if let Some(room) = self.room.take() {
            // SAFETY: the request was pending when the wait began, and the user holds it meanwhile.
            self.awaited =
                with(|plugin| unsafe { plugin.engine().handle_of(room) }).flatten().map(Awaited::Request);
        }
        self.failure =
            self.awaited.and_then(|awaited| self.senders.check(awaited, &self.idle, &mut Communicators));
        let Some(nap) = with(|plugin| plugin.worker.begin_nap(&self.idle, longest)) else { return };
        // SAFETY: the worker lives until `MPI_Finalize`, which no wait may overlap.
        unsafe { nap.sleep() };
        with(|plugin| nap.end(plugin.engine()));
        if core_progress() != 0 {
            self.idle = Idle::default();
        }
    }
}

/// Blocks until `ready` gives a status. It is told the failure once no sender is left.
#[inline(always)]
pub fn wait_for(
    awaited: Awaited,
    mut ready: impl FnMut(&mut Plugin, Option<Failure>) -> Option<Status>,
) -> Status {
    let mut waiter = Waiter { awaited: Some(awaited), ..Waiter::default() };
    loop {
        match poll(|plugin| ready(plugin, waiter.failure)) {
            None => return Status::FAILED,
            Some((_, Some(status))) => return status,
            Some((happened, None)) => waiter.pass_time(happened, false),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_wait(
    ready: unsafe extern "C" fn(*mut c_void) -> bool,
    state: *mut c_void,
    foreign: bool,
    room: Option<Room>,
) {
    let _errno = SavedErrno::now();
    let mut waiter = Waiter { room, ..Waiter::default() };
    while let Some((happened, ())) = poll(|_| ()) {
        // SAFETY: the shim passes a function with its state.
        if unsafe { ready(state) } {
            break;
        }
        waiter.pass_time(happened, foreign);
    }
}
