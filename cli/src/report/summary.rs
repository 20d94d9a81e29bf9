//! The counts of a job's ranks, together.

use super::blame::{self, RankTime, seconds};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use weftline::raw::formats::{Call, Counts, Kind, Row};

/// The rows of each table on the page.
const MOST_ROWS: usize = 15;

#[derive(Default, Serialize)]
pub struct Pair {
    pub from: u32,
    pub to: u32,
    /// The receiver's job, if it is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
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
    pub bytes_by_rail: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct Rank {
    rank: u32,
    host: String,
    unexpected_peak: u64,
    calls: Vec<Call>,
}

/// Added up over the ranks.
#[derive(Default, Serialize)]
pub struct CollectiveTotal {
    pub name: String,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct WindowPair {
    pub from: u32,
    pub to: u32,
    pub kind: String,
    pub operations: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct PathChange {
    pub at_s: f64,
    pub from: u32,
    pub to: u32,
    pub path: String,
    pub cause: Option<String>,
}

/// Each list has the heaviest first, or is by rank or by time.
#[derive(Default, Serialize)]
pub struct Summary {
    pub job: String,
    pub conclusion: Option<String>,
    blamed: Option<u32>,
    pub time: Vec<RankTime>,
    pub pairs: Vec<Pair>,
    pub transports: Vec<Total>,
    /// The messages by the number of bits in their length.
    sizes: Vec<u64>,
    pub collectives: Vec<CollectiveTotal>,
    pub windows: Vec<WindowPair>,
    pub failovers: Vec<PathChange>,
    pub pairs_with_other_jobs: Vec<Pair>,
    pub spawned: Vec<Summary>,
    ranks: Vec<Rank>,
    problems: Vec<String>,
}

/// A damaged count must not stop the report.
fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// The entry that `is_it`, or else a new one.
fn entry<T: Default>(all: &mut Vec<T>, is_it: impl Fn(&T) -> bool) -> &mut T {
    let index = all.iter().position(is_it).unwrap_or(all.len());
    all.resize_with(all.len().max(index + 1), T::default);
    &mut all[index]
}

impl Summary {
    /// With the jobs that it has spawned, and that those have.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut summary = Self::read_one(folder)?;
        let others = |summary: &Self| {
            summary.pairs_with_other_jobs.iter().filter_map(|pair| pair.job.clone()).collect::<Vec<_>>()
        };
        let (mut wanted, mut seen) = (others(&summary), BTreeSet::from([summary.job.clone()]));
        while let Some(job) = wanted.pop() {
            let folder = folder.join(Kind::folder_of_spawned(&job));
            if seen.insert(job) && folder.exists() {
                match Self::read_one(&folder) {
                    Ok(spawned) => {
                        wanted.extend(others(&spawned));
                        summary.spawned.push(spawned);
                    }
                    Err(problem) => eprintln!("weftline: warning: a spawned job is left out: {problem:#}"),
                }
            }
        }
        summary.spawned.sort_by(|a, b| a.job.cmp(&b.job));
        Ok(summary)
    }

    fn read_one(folder: &Path) -> Result<Self> {
        let mut summary = Self::default();
        summary.problems = super::files::read(
            folder,
            Kind("perf"),
            |counts: &Counts| &counts.origin,
            |counts| summary.add_rank(counts),
        )?;
        for pairs in [&mut summary.pairs, &mut summary.pairs_with_other_jobs] {
            pairs.sort_by_key(|pair| (Reverse((pair.bytes, pair.messages)), pair.from, pair.to));
        }
        summary.transports.sort_by(|a, b| a.transport.cmp(&b.transport));
        summary.collectives.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        summary.windows.sort_by_key(|pair| (Reverse((pair.bytes, pair.operations)), pair.from, pair.to));
        summary.failovers.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        summary.ranks.sort_by_key(|rank| rank.rank);
        summary.time.sort_by_key(|time| time.rank);
        blame::assign(&mut summary.time);
        if let Some((blamed, conclusion)) = blame::conclude(&summary.time) {
            (summary.blamed, summary.conclusion) = (blamed, Some(conclusion));
        }
        Ok(summary)
    }

    fn add_rank(&mut self, counts: Counts) {
        let from = counts.origin.rank;
        self.job = counts.origin.job;
        let (own, others) =
            (self.add_rows(from, counts.sent), self.add_rows(from, counts.sent_to_other_jobs));
        self.pairs.extend(own);
        self.pairs_with_other_jobs.extend(others);
        self.time.extend(counts.time.map(|time| RankTime::new(from, time)));
        for row in counts.collectives {
            let total = entry(&mut self.collectives, |total| total.name == row.name);
            add(&mut total.calls, row.calls);
            add(&mut total.bytes, row.bytes);
            (total.name, total.seconds) = (row.name, total.seconds + seconds(row.ns));
        }
        for row in counts.windows {
            self.windows.push(WindowPair {
                from,
                to: row.to,
                kind: row.kind,
                operations: row.operations,
                bytes: row.bytes,
            });
        }
        for row in counts.failovers {
            self.failovers.push(PathChange {
                at_s: seconds(row.at_ns),
                from,
                to: row.to,
                path: row.path,
                cause: row.cause,
            });
        }
        self.ranks.push(Rank {
            rank: from,
            host: counts.origin.host,
            unexpected_peak: counts.unexpected_peak,
            calls: counts.calls,
        });
    }

    /// Adds them to the totals, and gives their pairs.
    fn add_rows(&mut self, from: u32, rows: Vec<Row>) -> Vec<Pair> {
        let mut pairs = BTreeMap::new();
        for Row { to, job, transport, rail, messages, bytes, sizes } in rows {
            let fresh = Pair { from, to, job: job.clone(), transport: transport.clone(), ..Pair::default() };
            let pair = pairs.entry((job, to, transport.clone())).or_insert(fresh);
            add(&mut pair.messages, messages);
            add(&mut pair.bytes, bytes);
            let total = entry(&mut self.transports, |total| total.transport == transport);
            add(&mut total.messages, messages);
            add(&mut total.bytes, bytes);
            add(total.bytes_by_rail.entry(rail.clone()).or_default(), bytes);
            total.rails.insert(rail);
            total.transport = transport;
            self.sizes.resize(self.sizes.len().max(sizes.len().min(65)), 0);
            self.sizes.iter_mut().zip(sizes).for_each(|(sum, count)| add(sum, count));
        }
        pairs.into_values().collect()
    }

    /// The ranks that have caused the most waiting first.
    pub fn worst_times(&self) -> Vec<&RankTime> {
        let mut times: Vec<_> = self.time.iter().collect();
        times.sort_by(|a, b| b.caused_s.total_cmp(&a.caused_s));
        times
    }

    /// The same with each pair as five numbers, since a page may hold a million of them.
    pub fn for_page(&self) -> serde_json::Value {
        fn first<T>(all: &[T]) -> &[T] {
            &all[..all.len().min(MOST_ROWS)]
        }
        let index = |pair: &Pair| {
            self.transports.iter().position(|total| total.transport == pair.transport).unwrap_or(0) as u64
        };
        let pairs: Vec<_> = self
            .pairs
            .iter()
            .flat_map(|pair| [pair.from.into(), pair.to.into(), index(pair), pair.messages, pair.bytes])
            .collect();
        let hosts: BTreeMap<_, _> = self.ranks.iter().map(|rank| (rank.rank, &rank.host)).collect();
        let spawned: Vec<_> =
            self.spawned.iter().map(|job| json!([job.job, job.ranks.len(), job.conclusion])).collect();
        json!({
            "pairs": pairs, "transports": self.transports, "sizes": self.sizes, "hosts": hosts, "problems": self.problems,
            "conclusion": self.conclusion, "time": first(&self.worst_times()), "collectives": self.collectives,
            "windows": first(&self.windows), "failovers": first(&self.failovers), "spawned": first(&spawned),
        })
    }
}
