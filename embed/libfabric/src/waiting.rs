//! Seeing that a caller waits. libfabric does not say so, but a blocked MPI call does nothing between its polls.

use crate::endpoint::Endpoint;
use std::time::{Duration, Instant};
use weftline::raw::inspect::Call;
use weftline::raw::matcher::KeyFields;
use weftline::raw::{Idle, Rest, WaitInfo};

/// A caller who has spent this long outside the provider, and most of its time, is computing between tests.
const LEAST_AWAY: Duration = Duration::from_micros(50);
/// MPICH gives a communicator's collectives the odd context after its own.
const COLLECTIVE: u32 = 1;

/// One run of polls that have found nothing.
#[derive(Default)]
pub struct IdlePolls {
    pub idle: Idle,
    /// When the last poll returned, once the polls yield.
    returned: Option<Instant>,
    away: Duration,
}

impl IdlePolls {
    /// Gives up the processor as a waiter would, but never sleeps: the caller may have other things to poll.
    /// Gives `None` if the caller turns out not to be waiting.
    #[inline(always)]
    pub fn rest(&mut self) -> Option<Rest> {
        if let Some(returned) = self.returned {
            self.away += returned.elapsed();
            if self.away > LEAST_AWAY && self.away > self.idle.duration() * 3 / 4 {
                return None;
            }
        }
        let rest = self.idle.rest();
        if let Rest::Sleep(_) = rest {
            std::thread::yield_now();
        }
        if rest != Rest::Spun {
            self.returned = Some(Instant::now());
        }
        Some(rest)
    }
}

/// In `mem_tag_format`, the bits of neighbouring fields are ones and zeros in turn.
pub fn key_fields(format: u64) -> Option<KeyFields> {
    let tag_bits = format.trailing_ones();
    let above = format.checked_shr(tag_bits).filter(|&above| above != 0 && tag_bits > 1)?;
    Some(KeyFields { tag_bits, context_bits: above.trailing_zeros() })
}

impl Endpoint {
    /// Tells the hooks and `weftline inspect` what is pending, since the caller waits for some of that.
    #[cold]
    pub fn describe_wait(&mut self, idle: &Idle, is_long: bool, is_only_way: bool) {
        if !self.watch.begin_look(&mut self.worker, idle, is_long) {
            return;
        }
        let has_contexts = self.has_key_fields;
        self.engine().note_request(None);
        if let Some(inquiry) = self.engine().inquiry().filter(|_| has_contexts)
            && let Some(need) = inquiry.needs.iter().find(|need| need.context & COLLECTIVE != 0)
        {
            let context = need.context & !COLLECTIVE;
            inquiry.needs.retain(|need| need.context == context | COLLECTIVE);
            inquiry.call = Call::Collective { name: "collective".into(), context, number: None };
        }
        let is_certain = is_only_way && has_contexts && self.has_only_tags;
        self.watch.end_look(&mut self.worker, WaitInfo { is_certain, internal_context: None });
    }
}

#[test]
fn mpichs_format_has_a_tag_below_a_context_and_an_open_format_has_no_fields() {
    assert_eq!(key_fields(0x00c0_0000_7fff_ffff), Some(KeyFields { tag_bits: 31, context_bits: 23 }));
    assert_eq!([0, 0x2aaa_aaaa_aaaa_aaaa, 0x1555_5555_5555_5555, u64::MAX].map(key_fields), [None; 4]);
}
