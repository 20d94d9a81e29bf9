//! The counts of a job's ranks, together.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use weftline::raw::formats::{Call, Counts, Kind};

#[derive(Default, Serialize)]
pub struct Pair {
    pub from: u32,
    pub to: u32,
    pub transport: String,
    pub messages: u64,
    pub bytes: u64,
}

#[derive(Default, Serialize)]
pub struct Total {
    pub transport: String,
    pub messages: u64,
    pub bytes: u64,
    rails: BTreeSet<String>,
}

#[derive(Serialize)]
struct Rank {
    rank: u32,
    host: String,
    unexpected_peak: u64,
    calls: Vec<Call>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    /// The heaviest first.
    pub pairs: Vec<Pair>,
    pub transports: Vec<Total>,
    /// The messages by the number of bits in their length.
    sizes: Vec<u64>,
    ranks: Vec<Rank>,
    problems: Vec<String>,
}

/// A damaged count must not stop the report.
fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

impl Summary {
    pub fn read(folder: &Path) -> Result<Self> {
        let (mut summary, mut totals) = (Self::default(), BTreeMap::<String, Total>::new());
        summary.problems = super::files::read(
            folder,
            Kind("perf"),
            |counts: &Counts| &counts.origin,
            |counts| {
                let (from, mut pairs) = (counts.origin.rank, BTreeMap::new());
                for row in counts.sent {
                    let pair = pairs.entry((row.to, row.transport.clone())).or_insert(Pair {
                        from,
                        to: row.to,
                        transport: row.transport.clone(),
                        ..Pair::default()
                    });
                    let total = totals
                        .entry(row.transport.clone())
                        .or_insert(Total { transport: row.transport, ..Total::default() });
                    [&mut pair.messages, &mut total.messages]
                        .into_iter()
                        .for_each(|sum| add(sum, row.messages));
                    [&mut pair.bytes, &mut total.bytes].into_iter().for_each(|sum| add(sum, row.bytes));
                    total.rails.insert(row.rail);
                    summary.sizes.resize(summary.sizes.len().max(row.sizes.len().min(65)), 0);
                    summary.sizes.iter_mut().zip(row.sizes).for_each(|(sum, count)| add(sum, count));
                }
                summary.pairs.extend(pairs.into_values());
                summary.ranks.push(Rank {
                    rank: from,
                    host: counts.origin.host,
                    unexpected_peak: counts.unexpected_peak,
                    calls: counts.calls,
                });
            },
        )?;
        summary.pairs.sort_by_key(|pair| (Reverse((pair.bytes, pair.messages)), pair.from, pair.to));
        summary.ranks.sort_by_key(|rank| rank.rank);
        summary.transports = totals.into_values().collect();
        Ok(summary)
    }

    /// The same with each pair as five numbers, since a page may hold a million of them.
    pub fn for_page(&self) -> serde_json::Value {
        let index = |pair: &Pair| {
            self.transports.iter().position(|total| total.transport == pair.transport).unwrap_or(0) as u64
        };
        let pairs: Vec<_> = self
            .pairs
            .iter()
            .flat_map(|pair| [pair.from.into(), pair.to.into(), index(pair), pair.messages, pair.bytes])
            .collect();
        let hosts: BTreeMap<_, _> = self.ranks.iter().map(|rank| (rank.rank, &rank.host)).collect();
        json!({ "pairs": pairs, "transports": self.transports, "sizes": self.sizes, "hosts": hosts, "problems": self.problems })
    }
}
