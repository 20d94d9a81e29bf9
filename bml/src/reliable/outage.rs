//! The time in which no rail reaches a peer, and the verdict that the peer is lost.

use super::connection::MILLISECOND;

/// What a module may take to notice silence. It comes out of the peer's timeout.
const DETECTION: u64 = 5000 * MILLISECOND;

pub struct Outage {
    deadline: u64,
    timeout: u64,
}

impl Outage {
    pub fn begin(now: u64, timeout: u64) -> Self {
        let timeout = timeout - DETECTION.min(timeout / 2);
        Self { deadline: now.saturating_add(timeout), timeout }
    }

    /// The peer's kernel has picked up, so it is alive, if stopped.
    pub fn note_answering(&mut self, now: u64) {
        self.deadline = now.saturating_add(self.timeout);
    }

    pub fn deadline(&self) -> u64 {
        self.deadline
    }
}
