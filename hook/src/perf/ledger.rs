//! One worker's counts, and making its file of them. They grow with the peers and rails in use, never with time.

use super::counter::Counter;
use super::format::{Accesses, CollectiveRow, Counts, Failover, Row, Time};
use super::meters::Meters;
use crate::files::{Destination, Origin};
use crate::snapshots::Record;
use crate::{Card, PeerId};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use weftline_opal::PathChange;

const ACCESS_NAMES: [&str; 3] = ["put", "get", "atomic"];

/// The messages to one peer that have begun by one rail.
pub struct Tally {
    pub rail: usize,
    pub bytes: Counter,
    pub sizes: [Counter; 65],
}

#[derive(Default)]
pub struct PeerCounts {
    pub rank: u32,
    pub other_job: OnceLock<String>,
    pub tallies: Mutex<Vec<Arc<Tally>>>,
    /// By kind: the operations, and their bytes.
    pub accesses: [[Counter; 2]; 3],
    pub waited_ns: Counter,
}

pub struct Ledger {
    pub began: Instant,
    pub peers: Mutex<Vec<(PeerId, Arc<PeerCounts>)>>,
    pub cards: Mutex<Vec<Card>>,
    /// In the order of the cards.
    pub meters: Mutex<Vec<Arc<Meters>>>,
    pub unexpected_peak: Counter,
    /// In messages, collectives and windows.
    pub waited_ns: [Counter; 3],
    pub collectives: Mutex<Vec<CollectiveRow>>,
    pub path_changes: Arc<Mutex<Vec<PathChange>>>,
}

impl Ledger {
    /// A message counts for the rail by which it began. The bytes are shared out as the rails have carried the peer's frames.
    fn rows(&self, peer: PeerId, counts: &PeerCounts) -> Vec<Row> {
        let (cards, tallies) = (self.cards.lock(), counts.tallies.lock().clone());
        let carried: Vec<_> = self.meters.lock().iter().map(|meters| meters.carried(peer)).collect();
        let is_striped = |rail: usize| carried.get(rail).is_some_and(|&bytes| bytes > 0);
        let mut unshared: u64 =
            tallies.iter().filter(|tally| is_striped(tally.rail)).map(|tally| tally.bytes.get()).sum();
        let mut carried_by_rest: u64 = carried.iter().sum();
        let mut rows = Vec::new();
        for (rail, card) in cards.iter().enumerate() {
            let tally = tallies.iter().find(|tally| tally.rail == rail);
            let mut sizes: Vec<_> = tally.iter().flat_map(|tally| &tally.sizes).map(Counter::get).collect();
            sizes.truncate(sizes.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1));
            let mut bytes = tally.map_or(0, |tally| tally.bytes.get());
            if is_striped(rail) {
                bytes =
                    (u128::from(unshared) * u128::from(carried[rail]) / u128::from(carried_by_rest)) as u64;
                unshared -= bytes;
                carried_by_rest -= carried[rail];
            }
            if tally.is_some() || bytes > 0 {
                let (to, job, messages) = (counts.rank, counts.other_job.get().cloned(), sizes.iter().sum());
                rows.push(Row {
                    to,
                    job,
                    transport: card.component.clone(),
                    rail: card.rail.clone(),
                    messages,
                    bytes,
                    sizes,
                });
            }
        }
        rows
    }

    fn failovers(&self, rank: u32) -> Vec<Failover> {
        let failover = |change: &PathChange| Failover {
            at_ns: (change.when - self.began).as_nanos() as u64,
            to: change.peer,
            path: change.path.clone(),
            cause: change.cause.clone(),
        };
        self.path_changes.lock().iter().filter(|change| change.rank == rank).map(failover).collect()
    }
}

fn accesses(counts: &PeerCounts) -> impl Iterator<Item = Accesses> {
    let all = ACCESS_NAMES.iter().zip(&counts.accesses).map(|(&kind, [operations, bytes])| Accesses {
        to: counts.rank,
        kind: kind.into(),
        operations: operations.get(),
        bytes: bytes.get(),
    });
    all.filter(|accesses| accesses.operations > 0)
}

impl Record for Ledger {
    fn write(&self, origin: Origin, destination: &Destination) -> Result<(), String> {
        let peers = self.peers.lock().clone();
        let (sent, sent_to_other_jobs) = peers
            .iter()
            .flat_map(|(peer, counts)| self.rows(*peer, counts))
            .partition(|row| row.job.is_none());
        let of_this_job =
            || peers.iter().map(|(_, counts)| &**counts).filter(|counts| counts.other_job.get().is_none());
        let waited_for = of_this_job()
            .map(|counts| (counts.rank, counts.waited_ns.get()))
            .filter(|&(_, ns)| ns > 0)
            .collect();
        let [messages_ns, collectives_ns, windows_ns] = self.waited_ns.each_ref().map(Counter::get);
        let run_ns = self.began.elapsed().as_nanos() as u64;
        let (cards, meters) = (self.cards.lock().clone(), self.meters.lock().clone());
        // No lock is held while the file is written.
        let collectives = self.collectives.lock().clone();
        destination.write(&Counts {
            failovers: self.failovers(origin.rank),
            origin,
            unexpected_peak: self.unexpected_peak.get(),
            sent,
            calls: cards.iter().zip(&meters).flat_map(|(card, meters)| meters.calls(card.label())).collect(),
            sent_to_other_jobs,
            time: Some(Time { run_ns, messages_ns, collectives_ns, windows_ns, waited_for }),
            collectives,
            windows: of_this_job().flat_map(accesses).collect(),
        })
    }
}
