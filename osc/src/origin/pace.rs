//! When a link that waits acts by itself: it wakes a target that is silent, and asks again for a lock. It is handed
//! the time, in nanoseconds.

/// An answer that comes within this many polls costs no look at the clock.
const FREE_POLLS: u32 = 32;
/// A target that is in a call answers well within this, and a wake-up costs it about as much.
const SILENCE: u64 = 50_000;
/// The same for a target whose helper gave the last answer, and may still be there.
const SILENCE_OF_HELPER: u64 = 4_000;
/// Even a slow copy moves this many bytes in a nanosecond.
const BYTES_PER_NS: u64 = 2;
const FIRST_RETRY: u64 = 1_000;
const LONGEST_PAUSE: u64 = 1_000_000;

/// The operations that bypass a target after its helper has answered. Each further such answer doubles them.
const BYPASSES: [u32; 2] = [64, 4096];

#[derive(Default)]
pub struct Pace {
    polls: u32,
    /// When it next acts, and the pause before that.
    due: Option<(u64, u64)>,
    refusals: u32,
    /// What the last answer of the helper granted, or 0 if the target itself answered.
    granted: u32,
    bypasses: u32,
}

impl Pace {
    /// The target has shown that it is serving.
    #[inline]
    pub fn on_news(&mut self) {
        (self.polls, self.due) = (0, None);
    }

    #[inline]
    pub fn on_answer(&mut self, is_away: bool, is_refusal: bool) {
        self.on_news();
        self.refusals = if is_refusal { self.refusals + 1 } else { 0 };
        if !is_away {
            (self.granted, self.bypasses) = (0, 0);
        } else if self.bypasses == 0 {
            self.granted = (2 * self.granted).clamp(BYPASSES[0], BYPASSES[1]);
            self.bypasses = self.granted;
        }
    }

    /// Whether the target is likely away, so that the next operation should do without it if it can.
    #[inline]
    pub fn is_bypassing(&self) -> bool {
        self.bypasses > 0
    }

    /// The same, and it counts that operation.
    #[inline]
    pub fn takes_bypass(&mut self) -> bool {
        self.bypasses.checked_sub(1).inspect(|&left| self.bypasses = left).is_some()
    }

    /// Whether to wake the target's helper thread, for which `bytes` are under way.
    #[inline]
    pub fn is_wakeup_due(&mut self, bytes: impl FnOnce() -> usize, now: impl FnOnce() -> u64) -> bool {
        self.polls = self.polls.saturating_add(1);
        let silence = if self.granted > 0 { SILENCE_OF_HELPER } else { SILENCE };
        self.polls > FREE_POLLS && self.is_due(|| silence + bytes() as u64 / BYTES_PER_NS, now())
    }

    /// Whether to ask again for a lock that was busy.
    pub fn is_retry_due(&mut self, now: u64) -> bool {
        let pause = (FIRST_RETRY << self.refusals.min(16)).min(LONGEST_PAUSE / 4);
        let is_due = self.is_due(|| pause, now);
        if is_due {
            self.on_news();
        }
        is_due
    }

    fn is_due(&mut self, first_pause: impl FnOnce() -> u64, now: u64) -> bool {
        let (due, pause) = *self.due.get_or_insert_with(|| {
            let pause = first_pause().min(LONGEST_PAUSE);
            (now + pause, pause)
        });
        if now >= due {
            let pause = (2 * pause).clamp(SILENCE, LONGEST_PAUSE);
            self.due = Some((now + pause, pause));
        }
        now >= due
    }
}

#[test]
fn a_silent_target_is_summoned_ever_less_often_and_then_bypassed() {
    let mut pace = Pace::default();
    let summonses = (0..5000).filter(|micros| pace.is_wakeup_due(|| 8, || micros * 1000));
    assert_eq!(Vec::from_iter(summonses), [83, 184, 385, 786, 1587, 2587, 3587, 4587]);
    for granted in [64, 128] {
        pace.on_answer(true, false);
        assert_eq!(
            std::iter::repeat_with(|| pace.takes_bypass()).take_while(|&takes| takes).count(),
            granted
        );
    }
    pace.on_answer(true, false);
    pace.on_answer(false, false);
    assert!(!pace.takes_bypass());
}
