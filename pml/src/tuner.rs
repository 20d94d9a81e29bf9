//! Chooses how large messages move, by timing the ones that do.
//!
//! Whether two copies through shared memory beat one through the kernel depends on the processor, on where
//! the ranks run, and on whose cache holds the data. So each power of two of size tries every way now and
//! then: ever more rarely while the answer stays the same, and soon when the cost changes.

use weftline_mca_params::choices;

choices! {
    /// The values of `pml_large_protocol`.
    pub enum Protocol {
        /// Whichever is fastest.
        Auto = "auto",
        /// The sender streams frames.
        Stream = "stream",
        /// Each end copies half, straight between the buffers.
        Direct = "direct",
        /// The receiver copies it all, which leaves the sender free to receive.
        Pull = "pull",
    }
}

const WAYS: [Protocol; 3] = [Protocol::Direct, Protocol::Stream, Protocol::Pull];
const SAMPLES: usize = 8;
/// The slowest samples of a batch are set aside: they include page faults, lost time slices, and the change of way.
/// Not so where transfers overlap, since one then ends early by as much as another is late.
const KEPT: usize = 5;
/// In batches.
const SHORTEST_REST: u32 = 24;
const LONGEST_REST: u32 = 256;
/// The way decides whose cache the data ends up in, and so what the program pays to use it. The time between
/// transfers therefore counts too, up to this many times that of the transfer.
const AFTERMATH: u64 = 6;

#[derive(Clone, Copy, Default)]
struct Class {
    /// The index of the way in use, and its cost when it was chosen.
    holder: usize,
    settled: f32,
    /// The ways that have been timed in this trial, the holder first. After the last comes the rest.
    tried: usize,
    costs: [f32; WAYS.len()],
    rest: u32,
    rested: u32,
    batches: u32,
    /// The batches in a row that have cost much more or less than `settled`.
    surprises: u32,
    samples: [f32; SAMPLES],
    taken: usize,
    overlaps: usize,
}

pub struct Tuner {
    protocol: Protocol,
    classes: [Class; 24],
    /// When the last transfer ended, and its way.
    last: (u64, Protocol),
}

impl Class {
    fn way(&self) -> usize {
        (self.holder + self.tried) % WAYS.len()
    }

    fn record(&mut self, cost: f32, overlaps: bool) {
        self.overlaps += usize::from(overlaps);
        self.samples[self.taken] = cost;
        self.taken = (self.taken + 1) % SAMPLES;
        if self.taken == 0 {
            self.samples.sort_unstable_by(f32::total_cmp);
            let kept = if std::mem::take(&mut self.overlaps) > KEPT { SAMPLES } else { KEPT };
            self.judge(self.samples[..kept].iter().sum::<f32>() / kept as f32);
        }
    }

    fn judge(&mut self, cost: f32) {
        self.batches = self.batches.wrapping_add(1);
        if self.tried == WAYS.len() {
            self.rested += 1;
            self.surprises =
                if (0.75..1.3).contains(&(cost / self.settled)) { 0 } else { self.surprises + 1 };
            let has_changed = self.surprises > 1 && self.rested >= self.rest / 32;
            // Two ranks that answer each other feel each other's trials, which must so coincide or not overlap.
            if !(has_changed || self.rested >= self.rest) || !self.batches.is_multiple_of(WAYS.len() as u32) {
                return;
            }
            (self.tried, self.rested, self.surprises) = (0, 0, 0);
        }
        // A narrow win is more likely noise than a reason to change.
        self.costs[self.way()] = if self.tried == 0 { 0.97 * cost } else { cost };
        self.tried += 1;
        if self.tried == WAYS.len() {
            let best = (0..WAYS.len()).min_by(|&a, &b| self.costs[a].total_cmp(&self.costs[b])).unwrap_or(0);
            self.rest = if best == self.holder {
                (self.rest * 4).clamp(SHORTEST_REST, LONGEST_REST)
            } else {
                SHORTEST_REST
            };
            (self.holder, self.settled) = (best, self.costs[best]);
        }
    }
}

impl Tuner {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, classes: [Class::default(); 24], last: (0, WAYS[0]) }
    }

    fn class(&mut self, length: usize) -> &mut Class {
        let index = (length.max(1).ilog2() as usize).min(self.classes.len() - 1);
        &mut self.classes[index]
    }

    /// Never `Auto`.
    pub fn choose(&mut self, length: usize) -> Protocol {
        match self.protocol {
            Protocol::Auto => WAYS[self.class(length).way()],
            fixed => fixed,
        }
    }

    /// A transfer is charged from the end of the one before, so that queueing doesn't count.
    pub fn record(&mut self, length: usize, way: Protocol, began: u64, now: u64) {
        let (previous_end, previous_way) = std::mem::replace(&mut self.last, (now, way));
        let class = self.class(length);
        if WAYS[class.way()] == way && (previous_way == way || previous_end <= began) {
            let own = now.saturating_sub(began.max(previous_end));
            class.record(
                (own + began.saturating_sub(previous_end).min(own * AFTERMATH)) as f32 / length as f32,
                began < previous_end,
            );
        }
    }
}

#[test]
fn the_way_that_costs_the_program_least_is_found_and_followed_when_it_changes() {
    let (mut tuner, mut now) = (Tuner::new(Protocol::Auto), 0);
    for (best, scale) in WAYS.into_iter().rev().cycle().zip([1, 2, 1, 3]) {
        let mut right = 0;
        for _ in 0..3000 {
            let (way, began) = (tuner.choose(1 << 20), now);
            // The others' transfers are the shorter, and the program pays for that afterwards.
            let (transfer, afterwards) = if way == best { (110, 20) } else { (100, 60) };
            now += transfer * scale;
            tuner.record(1 << 20, way, began, now);
            (now, right) = (now + afterwards * scale, right + usize::from(way == best));
        }
        assert!(right > 2800, "{right} of 3000");
    }
}
