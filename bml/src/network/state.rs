//! What the caller and the helper thread share of the network, and what each does with it. It does no I/O itself.

use crate::backlog::Backlog;
use crate::directory::Numbers;
use crate::peers::Dispatch;
use crate::rma::Rma;
use crate::{Handler, Reliable};
use std::time::Duration;
use weftline_btl::Module;

/// The helper comes back this soon while it is moving data for a caller that is away.
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
/// Otherwise it waits ever longer, up to this, since each visit takes the core for a while.
const LONGEST_PAUSE: Duration = Duration::from_millis(8);
/// The same while peers are calling the service, since each of them may be waiting.
const LONGEST_PAUSE_OF_SERVICE: Duration = Duration::from_millis(1);
/// They count as calling for this many visits after a call.
const VISITS_AFTER_CALL: u32 = 200;
/// The polls of one visit, for which a caller that comes back may have to wait.
const POLLS_OF_A_VISIT: usize = 8;

pub struct State {
    // Dropped first: its modules may be using the memory of operations.
    pub reliable: Reliable,
    pub rma: Rma,
    backlog: Backlog,
    /// Whether the caller has polled since the helper's last visit.
    has_caller_polled: bool,
    pause: Duration,
    visits_since_call: u32,
}

impl State {
    pub fn new(reliable: Reliable, numbers: Numbers) -> Self {
        let backlog = Backlog::new(numbers);
        Self {
            reliable,
            rma: Rma::default(),
            backlog,
            has_caller_polled: false,
            pause: LONGEST_PAUSE,
            visits_since_call: VISITS_AFTER_CALL,
        }
    }

    /// The caller's poll.
    #[inline]
    pub fn poll(&mut self, mut dispatch: Dispatch<'_, impl Handler>) -> bool {
        self.has_caller_polled = true;
        let happened = !self.backlog.is_empty();
        if happened {
            self.backlog.replay(dispatch.reborrow());
        }
        self.reliable.review_if_due(|peer| self.rma.awaits(peer) || dispatch.handler.awaits(peer));
        dispatch.poll(&mut self.reliable, &mut self.rma) || happened
    }

    pub fn arm(&mut self) -> bool {
        self.reliable.arm() && self.backlog.is_empty() && !self.rma.has_completions()
    }

    /// How soon the helper should look whether the caller is away, if at all.
    #[inline]
    pub fn next_visit(&self) -> Option<Duration> {
        self.rma.is_active().then_some(self.pause)
    }

    /// The helper's visit. It serves one-sided operations if the caller is away, and says whether anything moved.
    pub fn progress_for_caller(&mut self, is_caller_waiting: bool) -> bool {
        let is_caller_here = std::mem::take(&mut self.has_caller_polled) || is_caller_waiting;
        let mut moved = false;
        self.rma.is_caller_away = true;
        for _ in 0..POLLS_OF_A_VISIT {
            if is_caller_here || !self.rma.is_active() || self.backlog.is_full() {
                break;
            }
            // A module may look at only some of its connections in each poll, so one that finds nothing is no end.
            moved |= self.reliable.poll(&mut self.rma.before(&mut self.backlog));
            moved |= self.rma.transmit(&mut self.reliable);
        }
        self.rma.is_caller_away = false;
        self.visits_since_call =
            if self.rma.take_was_called() { 0 } else { self.visits_since_call.saturating_add(1) };
        let longest =
            if self.visits_since_call < VISITS_AFTER_CALL { LONGEST_PAUSE_OF_SERVICE } else { LONGEST_PAUSE };
        self.pause = if moved { SHORTEST_PAUSE } else { longest.min(2 * self.pause) };
        moved
    }
}
