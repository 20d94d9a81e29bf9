//! One turn of progress, and the completions that it brings.

use crate::state::{Plugin, Status, engine, is_threaded, skip_poll, with};
use std::ffi::c_int;
use weftline::raw::SavedErrno;

/// After this many turns that find nothing, the next ones only read the words that would show work.
const IDLE_TURNS: u32 = 8;
/// A real poll follows this many, since no word shows a peer's death.
const MOST_SKIPS: u32 = 64;

/// Completes requests one at a time and outside the lock, since their callbacks may start others.
#[inline(never)]
fn complete_requests() {
    while let Some(Some((complete, room, status))) = with(|plugin| {
        let Some((room, outcome)) = plugin.engine().next_completion() else {
            wake_sleepers(plugin);
            return None;
        };
        Some((plugin.callbacks.complete, room, Status::of(outcome, &plugin.worker)))
    }) {
        // SAFETY: the room is in a request of the shim's, which ends once.
        unsafe { complete(room, &status) };
    }
}

#[inline(always)]
pub fn wake_sleepers(plugin: &mut Plugin) {
    if plugin.waiters.has_sleepers() {
        plugin.waiters.wake_those_ready(&mut plugin.worker);
    }
}

/// Polls once, and then gives what `look` finds, which is told whether anything happened. `None` if there is no worker.
#[inline(always)]
pub fn poll<T>(mut look: impl FnMut(&mut Plugin, bool) -> T) -> Option<(bool, T)> {
    let without_completions = with(|plugin| {
        let happened = plugin.engine().progress();
        if plugin.engine().has_completions() {
            return None;
        }
        if happened {
            wake_sleepers(plugin);
        }
        Some((happened, look(plugin, happened)))
    })?;
    without_completions.or_else(|| {
        complete_requests();
        with(|plugin| (true, look(plugin, true)))
    })
}

/// A program may call `MPI_Test` between any two steps of its work, so a turn that finds nothing must cost next to nothing.
#[unsafe(no_mangle)]
pub extern "C" fn core_progress() -> c_int {
    if skip_poll() { 0 } else { take_turn() }
}

#[inline(never)]
fn take_turn() -> c_int {
    let _errno = SavedErrno::now();
    poll(count_turn).is_some_and(|(happened, ())| happened).into()
}

#[inline(always)]
fn count_turn(plugin: &mut Plugin, happened: bool) {
    plugin.worker.count_poll(happened, None);
    plugin.lull.idle_turns = if happened { 0 } else { plugin.lull.idle_turns + 1 };
    if plugin.lull.idle_turns >= IDLE_TURNS {
        begin_skipping(plugin);
    }
}

#[inline(never)]
fn begin_skipping(Plugin { worker, lull, .. }: &mut Plugin) {
    if is_threaded() || !engine(worker).watch_for_work(&mut lull.words) {
        lull.idle_turns = 0;
        return;
    }
    // If another call ends the skipping, the next turn does not begin it again at once.
    lull.idle_turns = IDLE_TURNS / 2;
    lull.skips_left = MOST_SKIPS;
    worker.count_skipped_polls(MOST_SKIPS);
}

#[unsafe(no_mangle)]
extern "C" fn core_note_finalizing() {
    with(|plugin| plugin.worker.inspector().map(|inspector| inspector.board().post_finalizing()));
}
