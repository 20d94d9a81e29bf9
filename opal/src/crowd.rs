//! Whether this thread shares its core, where spinning only delays whoever it waits for.
//!
//! The kernel counts each yield that has let another thread run. How long a yield takes says nothing: a lone one
//! costs from a tenth of a microsecond to several, by processor and kernel.

use crate::process::preemptions;
use std::cell::Cell;

/// The yields in which to look for a crowd.
const FIRST_YIELDS: u64 = 2;
/// Those that must be nearly all lone before it counts as gone. The scheduler ignores many in a row to make up for
/// another thread's spinning, so with fewer, two threads on one core would take turns at that.
const LATER_YIELDS: u64 = 256;

#[derive(Clone, Copy)]
struct Tally {
    is_crowded: bool,
    /// The yields until the next verdict.
    due: u64,
    yields: u64,
    /// The kernel's count before the first of them.
    switches: u64,
}

thread_local! {
    /// A new thread finds out before it spins.
    static TALLY: Cell<Tally> = const { Cell::new(Tally { is_crowded: true, due: FIRST_YIELDS, yields: 0, switches: 0 }) };
}

/// Whether this thread shares its core, or has yet to find out.
#[inline]
pub fn is_crowded() -> bool {
    TALLY.get().is_crowded
}

/// Whether this thread has found that it shares its core.
#[inline]
pub fn is_surely_crowded() -> bool {
    TALLY.get().due == LATER_YIELDS
}

/// Gives up the processor for a moment, and learns from it.
pub fn yield_now() {
    let mut tally = TALLY.get();
    if tally.yields == 0 {
        tally.switches = preemptions();
    }
    std::thread::yield_now();
    tally.yields += 1;
    if tally.yields == tally.due {
        tally.is_crowded = preemptions().wrapping_sub(tally.switches) > tally.yields / 32;
        tally.due = if tally.is_crowded { LATER_YIELDS } else { FIRST_YIELDS };
        tally.yields = 0;
    }
    TALLY.set(tally);
}
