//! One turn of progress, and the completions that it brings.

use crate::state::{Plugin, Status, with};
use std::ffi::c_int;
use weftline::raw::SavedErrno;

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

#[unsafe(no_mangle)]
pub extern "C" fn core_progress() -> c_int {
    let _errno = SavedErrno::now();
    poll(|plugin, happened| plugin.worker.count_poll(happened, None))
        .is_some_and(|(happened, ())| happened)
        .into()
}

#[unsafe(no_mangle)]
extern "C" fn core_note_finalizing() {
    with(|plugin| plugin.worker.inspector().map(|inspector| inspector.board().post_finalizing()));
}
