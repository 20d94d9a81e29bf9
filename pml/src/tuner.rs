//! Chooses how large messages move, by timing the ones that do.
//!
//! Whether two copies through shared memory beat one through the kernel depends on the processor, on where
//! the ranks run, and on whose cache holds the data. So each power of two of size tries both ways now and
//! then, ever more rarely while the answer stays the same.

use weftline_mca_params::choices;

choices! {
    /// The values of `pml_large_protocol`.
    pub enum Protocol {
        /// Whichever is faster.
        Auto = "auto",
        /// The sender streams frames.
        Stream = "stream",
        /// Each end copies half, straight between the buffers.
        Direct = "direct",
    }
}

const SAMPLES: usize = 10;
/// The slowest samples of a trial are set aside: they include page faults and lost time slices.
const KEPT: usize = 7;
const SHORTEST_REST: u32 = 32;
const LONGEST_REST: u32 = 2048;

#[derive(Clone, Copy)]
enum Phase {
    /// Timing the way in use.
    Holder,
    /// Timing the other against this cost.
    Challenger(f32),
    /// This many transfers remain until the next trial.
    Rest(u32),
}

#[derive(Clone, Copy)]
struct Class {
    direct: bool,
    phase: Phase,
    rest: u32,
    samples: [f32; SAMPLES],
    taken: usize,
}

pub struct Tuner {
    protocol: Protocol,
    classes: [Class; 24],
    /// When the last transfer ended, and whether it was direct.
    last: (u64, bool),
}

impl Class {
    fn wants_direct(&self) -> bool {
        self.direct != matches!(self.phase, Phase::Challenger(_))
    }

    fn record(&mut self, cost: f32) {
        if let Phase::Rest(left) = self.phase {
            self.phase = if left > 1 { Phase::Rest(left - 1) } else { Phase::Holder };
            return;
        }
        self.samples[self.taken] = cost;
        self.taken = (self.taken + 1) % SAMPLES;
        if self.taken == 0 {
            self.samples.sort_unstable_by(f32::total_cmp);
            let cost = self.samples[..KEPT].iter().sum();
            let Phase::Challenger(to_beat) = self.phase else { return self.phase = Phase::Challenger(cost) };
            // A narrow win is more likely noise than a reason to change.
            let won = cost < 0.95 * to_beat;
            self.direct ^= won;
            self.rest = if won { SHORTEST_REST } else { (self.rest * 4).min(LONGEST_REST) };
            self.phase = Phase::Rest(self.rest);
        }
    }
}

impl Tuner {
    pub fn new(protocol: Protocol) -> Self {
        let class = Class {
            direct: true,
            phase: Phase::Holder,
            rest: SHORTEST_REST / 4,
            samples: [0.0; SAMPLES],
            taken: 0,
        };
        Self { protocol, classes: [class; 24], last: (0, true) }
    }

    fn class(&mut self, length: usize) -> &mut Class {
        let index = (length.max(1).ilog2() as usize).min(self.classes.len() - 1);
        &mut self.classes[index]
    }

    pub fn wants_direct(&mut self, length: usize) -> bool {
        match self.protocol {
            Protocol::Auto => self.class(length).wants_direct(),
            fixed => fixed == Protocol::Direct,
        }
    }

    /// A transfer is charged from its start or from the end of the one before, so that queueing doesn't count.
    pub fn record(&mut self, length: usize, direct: bool, began: u64, now: u64) {
        let (previous_end, previous_direct) = std::mem::replace(&mut self.last, (now, direct));
        let class = self.class(length);
        if class.wants_direct() == direct && (previous_direct == direct || previous_end <= began) {
            class.record(now.saturating_sub(began.max(previous_end)) as f32 / length as f32);
        }
    }
}

#[test]
fn the_faster_way_is_found_and_followed_when_it_changes() {
    let (mut tuner, mut now) = (Tuner::new(Protocol::Auto), 0);
    for direct_is_faster in [false, true, false] {
        let mut right = 0;
        for _ in 0..30_000 {
            let (direct, began) = (tuner.wants_direct(1 << 20), now);
            now += if direct == direct_is_faster { 100 } else { 130 };
            right += usize::from(direct == direct_is_faster);
            tuner.record(1 << 20, direct, began, now);
        }
        assert!(right > 27_500, "{right} of 30000");
    }
}
