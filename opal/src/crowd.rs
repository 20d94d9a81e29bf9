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
/// Meanwhile it checks this often whether many of them have let another thread run.
const YIELDS_PER_CHECK: u64 = 16;

#[derive(Clone, Copy)]
struct Tally {
    is_crowded: bool,
    is_sure: bool,
    /// The yields until the next verdict.
    due: u64,
    yields: u64,
    /// The kernel's count before the first of them.
    switches: u64,
}

impl Tally {
    /// A new thread finds out before it spins.
    const NEW: Self = Self { is_crowded: true, is_sure: false, due: FIRST_YIELDS, yields: 0, switches: 0 };

    /// Counts a yield. `preemptions` gives the kernel's count.
    fn count(&mut self, preemptions: impl FnOnce() -> u64) {
        self.yields += 1;
        if self.yields != self.due && !self.yields.is_multiple_of(YIELDS_PER_CHECK) {
            return;
        }
        let switches = preemptions().wrapping_sub(self.switches);
        self.is_sure = self.yields >= YIELDS_PER_CHECK && switches >= self.yields / 4;
        if self.yields == self.due {
            self.is_crowded = switches > self.yields / 32;
            self.due = if self.is_crowded { LATER_YIELDS } else { FIRST_YIELDS };
            self.yields = 0;
        }
    }
}

thread_local! {
    static TALLY: Cell<Tally> = const { Cell::new(Tally::NEW) };
}

/// Whether this thread shares its core, or has yet to find out.
#[inline]
pub fn is_crowded() -> bool {
    TALLY.get().is_crowded
}

/// Whether many of this thread's latest yields have let another run. A passing daemon does not make it true.
#[inline]
pub fn is_surely_crowded() -> bool {
    TALLY.get().is_sure
}

/// Gives up the processor for a moment, and learns from it.
pub fn yield_now() {
    let mut tally = TALLY.get();
    if tally.yields == 0 {
        tally.switches = preemptions();
    }
    std::thread::yield_now();
    tally.count(preemptions);
    TALLY.set(tally);
}

#[test]
fn a_rare_preemption_stops_the_spinning_but_is_no_sure_crowd() {
    let verdicts = |yields_per_switch: u64| {
        let mut tally = Tally::NEW;
        for yields in 1..=100_u64 {
            if tally.yields == 0 {
                tally.switches = (yields - 1).div_ceil(yields_per_switch);
            }
            tally.count(|| yields.div_ceil(yields_per_switch));
        }
        (tally.is_crowded, tally.is_sure)
    };
    assert_eq!([verdicts(2), verdicts(20)], [(true, true), (true, false)]);
}
