//! Chooses the copy loop for one peer, by timing the copies that the program makes anyway.
//!
//! The best depends on the processor and on whether the two cores share a cache, which can change while a job runs.
//! The writer's time tells: where its stores wait for a distant cache, the reader's loads do too. So each loop gets a
//! short trial at first, and again now and then. It does no I/O and is handed the times.

use super::loops::CopyLoop;

/// A smaller payload is over before any loop can gain.
pub const SMALLEST: usize = 2049;
/// A loop changes which cache holds the pool's lines, so it is timed only after a lap of a peer's blocks.
const WARM_UP: usize = 512 << 10;
const SAMPLES: usize = 9;
/// The bytes between two trials. They double while the answer stays the same.
const SHORTEST_REST: usize = 16 << 20;
const LONGEST_REST: usize = 512 << 20;
/// Another loop has to be this cheap to replace the library's, since the reader may lose what the writer gains.
const WINNING_PERCENT: u64 = 85;

pub struct CopyChoice {
    loops: &'static [CopyLoop],
    /// The index of the loop in use: the winner, or the one on trial.
    current: usize,
    winner: usize,
    /// The loops that have been timed in this trial. It begins with the winner, which is warm.
    tried: usize,
    /// The bytes to copy before the next sample.
    untimed: usize,
    rest: usize,
    /// Nanoseconds for each MiB.
    samples: [u64; SAMPLES],
    taken: usize,
    /// The lowest cost in this trial, and its loop.
    best: (u64, usize),
}

impl CopyChoice {
    pub fn new(loops: &'static [CopyLoop]) -> Self {
        let untimed = if loops.len() > 1 { WARM_UP } else { usize::MAX };
        let best = (u64::MAX, 0);
        Self {
            loops,
            current: 0,
            winner: 0,
            tried: 0,
            untimed,
            rest: 0,
            samples: [0; SAMPLES],
            taken: 0,
            best,
        }
    }

    /// The loop for the next payload, and whether its time is to be given to [`CopyChoice::record`].
    #[inline]
    pub fn next(&mut self, length: usize) -> (CopyLoop, bool) {
        let is_timed = self.untimed == 0;
        self.untimed = self.untimed.saturating_sub(length);
        (self.loops[self.current], is_timed)
    }

    pub fn record(&mut self, length: usize, nanoseconds: u64) {
        self.samples[self.taken] = nanoseconds.saturating_mul(1 << 20) / length.max(1) as u64;
        self.taken = (self.taken + 1) % SAMPLES;
        if self.taken == 0 {
            self.samples.sort_unstable();
            self.end_turn(self.samples[SAMPLES / 2]);
        }
    }

    fn end_turn(&mut self, cost: u64) {
        let percent = if self.current == 0 { WINNING_PERCENT } else { 100 };
        self.best = self.best.min((cost.saturating_mul(percent), self.current));
        self.tried += 1;
        if self.tried < self.loops.len() {
            self.current = (self.current + 1) % self.loops.len();
            self.untimed = WARM_UP;
            return;
        }
        let (_, winner) = std::mem::replace(&mut self.best, (u64::MAX, 0));
        let rest = if winner == self.winner { 2 * self.rest } else { 0 };
        self.rest = rest.clamp(SHORTEST_REST, LONGEST_REST);
        self.untimed = self.rest;
        self.winner = winner;
        self.current = winner;
        self.tried = 0;
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_cheapest_loop_is_found_and_followed_but_a_narrow_win_changes_nothing() {
    use CopyLoop::{Library, NonTemporal, Vector};
    let mut choice = CopyChoice::new(&[Library, NonTemporal, Vector]);
    for (costs, best) in
        [([5000, 2000, 5000], NonTemporal), ([900, 2000, 850], Library), ([3000, 2000, 900], Vector)]
    {
        let mut right = 0;
        for piece in 0..40_000 {
            let (used, is_timed) = choice.next(32 << 10);
            let cost = costs[choice.loops.iter().position(|&each| each == used).unwrap()];
            if is_timed {
                // Some copies lose the processor.
                choice.record(32 << 10, if piece % 4 == 0 { 1_000_000 } else { cost });
            }
            right += usize::from(piece >= 20_000 && used == best);
        }
        assert!(right > 19_800, "{best:?} copied {right} of the last 20,000");
    }
}
