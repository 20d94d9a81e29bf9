//! Noticing that a peer of `sm` has ended.
//!
//! One that closes or hangs up says so in shared memory, and rings. A death shows only when the kernel is asked, so
//! a worker asks about a few peers in turn as it polls, and about all of them before it sleeps.

use super::{Peer, Sm};
use crate::{Fault, PeerId};
use rustix::time::{ClockId, clock_gettime};

/// The polls between two looks at the clock.
const POLLS: u32 = 16;
/// While the worker polls, it asks about this many peers this often.
const PEERS_AT_A_TIME: usize = 8;
const PERIOD_MS: u64 = 10;
/// An answer holds for this long. The kernel cannot go through all of its process ids in that time.
const FRESH_MS: u64 = 50;

#[derive(Default)]
pub struct Liveness {
    polls: u32,
    due_ms: u64,
    /// The index into [`Sm::known`] of the peer to ask about next.
    next: usize,
}

fn now_ms() -> u64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_sec.cast_unsigned() * 1000 + now.tv_nsec.cast_unsigned() / 1_000_000
}

pub fn missed() -> Fault {
    Fault::Missed("it ended before it could be reached".into())
}

impl Sm {
    /// Whether the peer was there a moment ago, so that its pid is still its own.
    pub(super) fn was_alive(&mut self, peer: PeerId) -> bool {
        let Some(Some(state)) = self.peers.get_mut(peer.index()) else { return false };
        let now = now_ms();
        if now >= state.alive_until_ms
            && state.contact.is_some_and(|contact| self.listener.is_alive(&contact))
        {
            state.alive_until_ms = now + FRESH_MS;
        }
        now < state.alive_until_ms
    }

    /// Whether the peer has said that it reads and writes no more.
    pub(super) fn has_left(&mut self, peer: PeerId) -> bool {
        let Some(Some(Peer { outlet, bell, .. })) = self.peers.get(peer.index()).map(Option::as_deref) else {
            return false;
        };
        outlet.as_ref().is_some_and(|outlet| outlet.ring().is_hung_up())
            || self
                .inbox
                .get(*bell)
                .is_some_and(|inlet| inlet.ring().is_hung_up() || inlet.segment.is_closed())
    }

    fn check(&mut self, index: usize) {
        let peer = self.known[index];
        if self.has_left(peer) || !self.was_alive(peer) {
            self.failed.push((peer, missed()));
            self.defer_to_next_poll();
        }
    }

    #[inline(always)]
    pub(super) fn check_some_peers_if_due(&mut self) {
        self.liveness.polls = self.liveness.polls.wrapping_add(1);
        if self.liveness.polls.is_multiple_of(POLLS) {
            self.check_some_peers();
        }
    }

    #[inline(never)]
    pub(super) fn check_some_peers(&mut self) {
        let now = now_ms();
        if now < self.liveness.due_ms {
            return;
        }
        self.liveness.due_ms = now + PERIOD_MS;
        for _ in 0..PEERS_AT_A_TIME.min(self.known.len()) {
            self.liveness.next = (self.liveness.next + 1) % self.known.len();
            self.check(self.liveness.next);
        }
    }

    pub(super) fn check_all_peers(&mut self) {
        for index in 0..self.known.len() {
            self.check(index);
        }
    }
}
