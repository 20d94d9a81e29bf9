//! The time in which no rail reaches a peer, and the verdict that the peer is lost.
//!
//! Only time in which somebody waits for the peer counts. It does no I/O and is handed the time.

use super::connection::MILLISECOND;

/// How often the layer above is asked whether anybody waits.
pub const REVIEW_PERIOD: u64 = 250 * MILLISECOND;
/// What a module may take to notice silence. It comes out of the peer's timeout.
const DETECTION: u64 = 5000 * MILLISECOND;
/// A call that is picked up for this long is one to a stopped process, and no handshake that is about to fail.
const STOPPED: u64 = 2 * REVIEW_PERIOD;

pub struct Outage {
    began: u64,
    timeout: u64,
    /// Set while somebody waits.
    deadline: Option<u64>,
    answering_since: Option<u64>,
}

impl Outage {
    pub fn begin(now: u64, timeout: u64) -> Self {
        Self { began: now, timeout, deadline: None, answering_since: None }
    }

    /// While the peer's kernel has picked up, the peer is alive, if stopped.
    pub fn note_answering(&mut self, is_answering: bool, now: u64) {
        self.answering_since = is_answering.then(|| self.answering_since.unwrap_or(now));
        if self.answering_since.is_some_and(|since| now - since >= STOPPED) {
            self.deadline = None;
        }
    }

    /// Whether the peer is to be given up.
    pub fn review(&mut self, is_awaited: bool, now: u64) -> bool {
        if !is_awaited {
            self.deadline = None;
            return false;
        }
        // A wait that was found at once may be as old as the fault.
        let waited = if now - self.began <= REVIEW_PERIOD { DETECTION } else { 2 * REVIEW_PERIOD };
        let left = self.timeout - waited.min(self.timeout / 2);
        let deadline = *self.deadline.get_or_insert(now.saturating_add(left));
        deadline <= now && self.answering_since.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1000 * MILLISECOND;

    /// The second of the verdict, if it comes within 200.
    fn verdict(is_awaited: impl Fn(u64) -> bool, is_answering: impl Fn(u64) -> bool) -> Option<u64> {
        let mut outage = Outage::begin(0, 30 * SECOND);
        let mut times = (0..200 * SECOND).step_by(REVIEW_PERIOD as usize);
        let is_lost = |&now: &u64| {
            outage.note_answering(is_answering(now), now);
            outage.review(is_awaited(now / SECOND), now)
        };
        times.find(is_lost).map(|now| now / SECOND)
    }

    #[test]
    fn only_unbroken_waiting_counts() {
        assert_eq!(verdict(|_| true, |_| false), Some(25));
        assert_eq!(verdict(|_| false, |_| false), None);
        assert_eq!(verdict(|second| second >= 100, |_| false), Some(129));
        assert_eq!(verdict(|second| second % 20 != 0, |_| false), None);
    }

    #[test]
    fn a_stopped_peer_is_waited_for_but_one_whose_handshakes_fail_is_not() {
        assert_eq!(verdict(|_| true, |_| true), None);
        assert_eq!(verdict(|_| true, |now| now % (4 * SECOND) == 0), Some(25));
    }
}
