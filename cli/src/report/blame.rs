//! Who has kept the others waiting.
//!
//! A rank that is waited for may itself have been waiting. So much of its blame then passes to those that it waited for, and
//! the blame of ranks that only wait for each other falls on nobody.

use serde::Serialize;
use std::collections::BTreeMap;
use weftline::raw::formats::Time;

/// Blame passes along chains of up to this many ranks.
const MOST_PASSES: usize = 64;
/// Under this share of the others' time, nobody is named.
const LEAST_SHARE: f64 = 0.1;

#[derive(Serialize)]
pub struct Waited {
    pub rank: u32,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct RankTime {
    pub rank: u32,
    pub run_s: f64,
    pub waited_s: f64,
    pub messages_s: f64,
    pub collectives_s: f64,
    pub windows_s: f64,
    /// The other ranks' waiting that is put down to this one, added up.
    pub caused_s: f64,
    /// The longest first.
    pub waited_for: Vec<Waited>,
}

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

impl RankTime {
    pub fn new(rank: u32, time: Time) -> Self {
        let [messages_s, collectives_s, windows_s] =
            [time.messages_ns, time.collectives_ns, time.windows_ns].map(seconds);
        let others = time.waited_for.into_iter().filter(|&(other, ns)| other != rank && ns > 0);
        let mut waited_for: Vec<_> = others.map(|(rank, ns)| Waited { rank, seconds: seconds(ns) }).collect();
        waited_for.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let waited_s = messages_s + collectives_s + windows_s;
        Self {
            rank,
            run_s: seconds(time.run_ns),
            waited_s,
            messages_s,
            collectives_s,
            windows_s,
            caused_s: 0.0,
            waited_for,
        }
    }
}

/// Fills in each `caused_s`.
pub fn assign(times: &mut [RankTime]) {
    let places: BTreeMap<_, _> = times.iter().enumerate().map(|(place, time)| (time.rank, place)).collect();
    let edges = |time: &RankTime| {
        time.waited_for
            .iter()
            .filter_map(|waited| Some((*places.get(&waited.rank)?, waited.seconds)))
            .collect()
    };
    let edges: Vec<Vec<(usize, f64)>> = times.iter().map(edges).collect();
    let (mut blame, mut longest) = (vec![0.0; times.len()], vec![0.0_f64; times.len()]);
    for &(awaited, seconds) in edges.iter().flatten() {
        blame[awaited] += seconds;
        longest[awaited] = longest[awaited].max(seconds);
    }
    for _ in 0..MOST_PASSES {
        let mut passed = vec![0.0; times.len()];
        for (place, time) in times.iter_mut().enumerate().filter(|&(place, _)| blame[place] > 0.0) {
            // Many may wait for a rank at once, so its own waiting is set against the longest of them.
            let own: f64 = edges[place].iter().map(|(_, seconds)| seconds).sum();
            let excused = (own / longest[place]).min(1.0);
            time.caused_s += blame[place] * (1.0 - excused);
            for &(awaited, seconds) in &edges[place] {
                passed[awaited] += blame[place] * excused * seconds / own;
            }
        }
        blame = passed;
    }
    // Blame that goes round and round would gather wherever a little stays.
    let (most, others) =
        (times.iter().map(|time| time.waited_s).fold(0.0, f64::max), times.len().saturating_sub(1) as f64);
    for time in times {
        time.caused_s = time.caused_s.min((most - time.waited_s) * others);
    }
}

/// The rank to look at, if there is one, and a sentence. `None` for files that have no times.
pub fn conclude(times: &[RankTime]) -> Option<(Option<u32>, String)> {
    let worst = times.iter().max_by(|a, b| a.caused_s.total_cmp(&b.caused_s))?;
    let sum = |part: fn(&RankTime) -> f64| times.iter().map(part).sum::<f64>();
    let run = sum(|time| time.run_s);
    let (share, waited) = (
        worst.caused_s / (run - worst.run_s),
        100.0 * sum(|time| time.waited_s) / run.max(f64::MIN_POSITIVE),
    );
    Some(if share >= LEAST_SHARE {
        (
            Some(worst.rank),
            format!(
                "rank {} kept the others waiting for {:.0}% of the run",
                worst.rank,
                100.0 * share.min(1.0)
            ),
        )
    } else {
        (None, format!("no one rank held the others up, and they waited for {waited:.0}% of the run"))
    })
}

#[test]
fn blame_passes_down_a_chain_and_mutual_waiting_blames_nobody() {
    let concluded = |waits: &[&[(u32, u64)]]| {
        let time = |waited_for: &[(u32, u64)]| Time {
            run_ns: 100,
            messages_ns: waited_for.iter().map(|wait| wait.1).sum(),
            waited_for: waited_for.into(),
            ..Time::default()
        };
        let mut times: Vec<_> =
            (0..).zip(waits).map(|(rank, waits)| RankTime::new(rank, time(waits))).collect();
        assign(&mut times);
        conclude(&times).unwrap().1
    };
    assert_eq!(
        concluded(&[&[(1, 80)], &[(3, 80)], &[], &[(2, 80)]]),
        "rank 2 kept the others waiting for 80% of the run"
    );
    assert_eq!(
        concluded(&[&[(1, 50)], &[(0, 49)]]),
        "no one rank held the others up, and they waited for 50% of the run"
    );
    assert_eq!(
        concluded(&[&[(0, 90)]]),
        "no one rank held the others up, and they waited for 90% of the run"
    );
}
