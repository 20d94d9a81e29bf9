//! Chooses how large messages move, by timing the ones that do.
//!
//! Whether two copies through shared memory beat one through the kernel depends on the processor, on where
//! the ranks run, and on whose cache holds the data. So each power of two of size tries every way now and
//! then: ever more rarely while the answer stays the same, and soon when the cost changes.
//!
//! A receiver that shares its core always pulls. The other ways would wait for the sender's next time slice, and a timing
//! would mostly measure other ranks' work.

use crate::invitation;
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
/// Below this, a system call at each end costs more than the second copy.
pub const SMALLEST_DIRECT: usize = 16 << 10;
/// The last takes all larger sizes.
const CLASSES: usize = 10;
/// Transfers that overlap make one sample, since one of them ends early by as much as another is late.
const MOST_PER_SAMPLE: usize = 32;
/// A batch has this many samples, or fewer if they hold as many transfers and are long enough to trust.
const SAMPLES: usize = 8;
const ENOUGH_BYTES: usize = 32 << 20;
/// In batches.
const SHORTEST_REST: u32 = 24;
const LONGEST_REST: u32 = 256;
/// The way decides whose cache the data ends up in, and so what the program pays to use it. The time between
/// transfers therefore counts too, up to this many times that of the transfer.
const AFTERMATH: u64 = 6;
/// A stream is timed with its handshake, but if it wins it will be invited, and take this much of that time.
const INVITED_PERCENT: u64 = 75;
/// A narrow win is more likely noise than a reason to change, so the way in use counts as this cheap.
const HOLDER_PERCENT: u64 = 97;
/// A batch whose cost is within this of the settled one is no surprise.
const USUAL_PERCENT: std::ops::Range<u64> = 75..130;

#[derive(Clone, Copy, Default)]
struct Sample {
    ns: u64,
    bytes: usize,
    transfers: usize,
}

#[derive(Clone, Copy, Default)]
struct Class {
    /// The index of the way in use, and its cost when it was chosen.
    holder: usize,
    settled: u64,
    /// The ways that have been timed in this trial, the holder first. After the last comes the rest.
    tried: usize,
    costs: [u64; WAYS.len()],
    rest: u32,
    rested: u32,
    batches: u32,
    /// The batches in a row that have cost much more or less than `settled`.
    surprises: u32,
    /// Whether messages have been invited during this batch. They pass untimed, so its cost means nothing.
    has_invited: bool,
    /// The one after those taken is being added to.
    samples: [Sample; SAMPLES],
    taken: usize,
}

pub struct Tuner {
    protocol: Protocol,
    classes: [Class; CLASSES],
    /// When the last transfer ended, and its way.
    last: (u64, Protocol),
}

impl Sample {
    fn add(self, other: &Self) -> Self {
        Self {
            ns: self.ns + other.ns,
            bytes: self.bytes + other.bytes,
            transfers: self.transfers + other.transfers,
        }
    }

    /// Nanoseconds for each MiB.
    fn cost(&self) -> u64 {
        self.ns.saturating_mul(1 << 20) / (self.bytes as u64).max(1)
    }
}

impl Class {
    fn way(&self) -> usize {
        (self.holder + self.tried) % WAYS.len()
    }

    fn end_sample(&mut self) {
        if self.samples[self.taken].transfers == 0 {
            return;
        }
        self.taken += 1;
        let samples = &mut self.samples[..self.taken];
        let all = samples.iter().fold(Sample::default(), Sample::add);
        if self.taken == SAMPLES || (self.taken > 1 && all.transfers >= SAMPLES && all.bytes >= ENOUGH_BYTES)
        {
            // The slower half is set aside: it has the page faults, the lost time slices and the change of way.
            samples.sort_unstable_by_key(Sample::cost);
            let keep = |kept: Sample, next| if kept.bytes < all.bytes / 2 { kept.add(next) } else { kept };
            let cost = samples.iter().fold(Sample::default(), keep).cost();
            (self.samples, self.taken) = Default::default();
            self.judge(cost);
        }
    }

    fn judge(&mut self, cost: u64) {
        self.batches = self.batches.wrapping_add(1);
        if self.tried == WAYS.len() {
            self.rested += 1;
            let percent = cost.saturating_mul(100) / self.settled.max(1);
            let is_usual = std::mem::take(&mut self.has_invited) || USUAL_PERCENT.contains(&percent);
            self.surprises = if is_usual { 0 } else { self.surprises + 1 };
            let has_changed = self.surprises > 1 && self.rested >= self.rest / 32;
            // Two ranks that answer each other feel each other's trials, which must so coincide or not overlap.
            if !(has_changed || self.rested >= self.rest) || !self.batches.is_multiple_of(WAYS.len() as u32) {
                return;
            }
            (self.tried, self.rested, self.surprises) = (0, 0, 0);
            return;
        }
        self.costs[self.way()] =
            if self.tried == 0 { cost.saturating_mul(HOLDER_PERCENT) / 100 } else { cost };
        self.tried += 1;
        if self.tried == WAYS.len() {
            let best = (0..WAYS.len()).min_by_key(|&way| self.costs[way]).unwrap_or(0);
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
        Self { protocol, classes: Default::default(), last: (0, WAYS[0]) }
    }

    fn class(&mut self, length: usize) -> &mut Class {
        &mut self.classes[((length / SMALLEST_DIRECT).max(1).ilog2() as usize).min(CLASSES - 1)]
    }

    /// The way, which is never `Auto`, and whether to time it.
    pub fn choose(&mut self, length: usize, is_crowded: bool) -> (Protocol, bool) {
        match self.protocol {
            Protocol::Auto if is_crowded => (Protocol::Pull, false),
            Protocol::Auto => (WAYS[self.class(length).way()], true),
            fixed => (fixed, false),
        }
    }

    /// Whether the caller is to invite such messages: streaming has won, and no trial is under way.
    pub fn invites(&mut self, length: usize) -> bool {
        if self.protocol != Protocol::Auto {
            return self.protocol == Protocol::Stream;
        }
        let class = self.class(length);
        let invites = class.tried == WAYS.len() && WAYS[class.holder] == Protocol::Stream;
        class.has_invited |= invites;
        invites
    }

    /// A transfer is charged from the end of the one before, so that queueing doesn't count.
    pub fn record(&mut self, length: usize, way: Protocol, began: u64, now: u64) {
        let (previous_end, previous_way) = std::mem::replace(&mut self.last, (now, way));
        let class = self.class(length);
        if WAYS[class.way()] == way && (previous_way == way || previous_end <= began) {
            let own = now.saturating_sub(began.max(previous_end));
            let will_be_invited = way == Protocol::Stream && length < invitation::TOO_LONG;
            let charged = if will_be_invited { own * INVITED_PERCENT / 100 } else { own };
            let ns = charged + began.saturating_sub(previous_end).min(own * AFTERMATH);
            let sample = &mut class.samples[class.taken];
            *sample = sample.add(&Sample { ns, bytes: length, transfers: 1 });
            if sample.transfers == MOST_PER_SAMPLE {
                class.end_sample();
            }
        }
    }

    /// Notes that no transfer is under way.
    pub fn pause(&mut self) {
        self.classes.iter_mut().for_each(Class::end_sample);
    }
}

#[test]
fn the_way_that_costs_the_program_least_is_found_and_followed_when_it_changes() {
    let (mut tuner, mut now) = (Tuner::new(Protocol::Auto), 0);
    for (best, scale) in WAYS.into_iter().rev().cycle().zip([1, 2, 1, 3]) {
        let mut right = 0;
        for _ in 0..3000 {
            let (way, began) = (tuner.choose(1 << 20, false).0, now);
            // The others' transfers are the shorter, and the program pays for that afterwards.
            let (transfer, afterwards) = if way == best { (110, 20) } else { (100, 60) };
            now += transfer * scale;
            tuner.record(1 << 20, way, began, now);
            tuner.pause();
            (now, right) = (now + afterwards * scale, right + usize::from(way == best));
        }
        assert!(right > 2800, "{right} of 3000");
    }
}

#[test]
fn a_window_of_transfers_is_judged_whole_and_not_by_the_first_after_a_change() {
    for length in [64 << 10, 4 << 20] {
        let (mut tuner, mut now, mut before) = (Tuner::new(Protocol::Auto), 0, Protocol::Direct);
        for _ in 0..30 {
            let (way, began) = (tuner.choose(length, false).0, now);
            for index in 0..16 {
                now += match way {
                    _ if way != before => 500,
                    Protocol::Stream => 100,
                    // Ahead at first, and behind in all.
                    _ => 50 + 15 * index,
                };
                tuner.record(length, way, began, now);
            }
            tuner.pause();
            before = way;
        }
        assert!(before == Protocol::Stream && tuner.invites(length));
    }
}

#[test]
fn a_receiver_that_shares_its_core_pulls_unless_the_user_has_chosen() {
    assert!(Tuner::new(Protocol::Auto).choose(1 << 20, true) == (Protocol::Pull, false));
    assert!(Tuner::new(Protocol::Stream).choose(1 << 20, true) == (Protocol::Stream, false));
}
