//! `perf`: counts what each peer is sent, how long it is waited for, and the calls into each module.

mod counter;
mod format;
mod ledger;
mod meters;

pub use format::{Accesses, Call, CollectiveRow, Counts, Failover, Row, Time};

use crate::files::{Destination, Kind};
use crate::snapshots::Snapshots;
use crate::{
    Access, Card, Collective, Component, Environment, Frames, Hook, Identity, Matcher, Message, PeerId, Wait,
    btl, mtl, params,
};
use ledger::{Ledger, PeerCounts, Tally};
use meters::{Metered, Meters};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

params! {
    struct Params: "hook_perf" {
        /// The folder in which each rank leaves perf-RANK.json. It is created if need be.
        dir: PathBuf = "weftline-perf";
    }
}

inventory::submit! {
    // SAFETY: its wrappers only count what they pass on.
    unsafe { Component::new("perf", Params::declare, open).trusted() }
}

/// A peer's counts, with a copy of their tallies that needs no lock.
struct Peer {
    counts: Arc<PeerCounts>,
    tallies: Vec<Arc<Tally>>,
}

struct Perf {
    ledger: Arc<Ledger>,
    peers: Vec<Option<Peer>>,
    /// A wait for any of several is put down to the sender of the message that has ended it.
    last_sender: Option<PeerId>,
    destination: Destination,
    snapshots: Option<Snapshots<Ledger>>,
}

fn open(env: &Environment<'_>) -> Result<Box<dyn Hook>, String> {
    let params = Params::read(env.params).map_err(|error| error.to_string())?;
    let ledger = Arc::new(Ledger {
        began: Instant::now(),
        peers: Default::default(),
        cards: Default::default(),
        meters: Default::default(),
        unexpected_peak: Default::default(),
        waited_ns: Default::default(),
        collectives: Default::default(),
        path_changes: env.runtime.path_changes.clone(),
    });
    let destination = Destination::new(env, Kind("perf"), &params.dir)?;
    Ok(Box::new(Perf { ledger, peers: Vec::new(), last_sender: None, destination, snapshots: None }))
}

impl Perf {
    fn wrap<M>(&mut self, inner: M, is_striped: bool) -> Metered<M> {
        let meters = Arc::<Meters>::default();
        self.ledger.meters.lock().push(meters.clone());
        Metered::new(inner, meters, is_striped)
    }

    #[inline(always)]
    fn peer(&mut self, peer: PeerId) -> Option<&mut Peer> {
        self.peers.get_mut(peer.index())?.as_mut()
    }
}

impl Hook for Perf {
    fn wrap_frames(&mut self, card: &mut Card, module: Box<dyn btl::Module>) -> Box<dyn btl::Module> {
        self.wrap(module, !card.abilities.contains(btl::Abilities::LOSSLESS)).into_module()
    }

    fn wrap_matcher(&mut self, _: &mut Card, module: Box<dyn mtl::Module>) -> Box<dyn mtl::Module> {
        self.wrap(module, false).into_module()
    }

    fn start(&mut self, own: Identity<'_>) -> Result<(), String> {
        *self.ledger.cards.lock() = own.cards.into();
        if self.snapshots.is_none() {
            self.destination.identify(own);
            self.snapshots = Some(Snapshots::start(self.ledger.clone(), self.destination.clone())?);
        }
        Ok(())
    }

    fn connected(&mut self, peer: PeerId, rank: u32) {
        self.peers.resize_with(self.peers.len().max(peer.index() + 1), || None);
        self.peers[peer.index()].get_or_insert_with(|| {
            let counts = Arc::new(PeerCounts { rank, ..PeerCounts::default() });
            self.ledger.peers.lock().push((peer, counts.clone()));
            Peer { counts, tallies: Vec::new() }
        });
    }

    fn connected_to_job(&mut self, peer: PeerId, job: &str) {
        if let Some(peer) = self.peer(peer) {
            peer.counts.other_job.get_or_init(|| job.into());
        }
    }

    fn sent(&mut self, message: Message, rail: usize) {
        let Some(peer) = self.peer(message.peer) else { return };
        let Some(tally) = peer.tallies.iter().find(|tally| tally.rail == rail) else {
            peer.tallies.push(Arc::new(Tally {
                rail,
                bytes: Default::default(),
                sizes: [(); 65].map(|()| Default::default()),
            }));
            peer.counts.tallies.lock().clone_from(&peer.tallies);
            return self.sent(message, rail);
        };
        tally.bytes.add(message.length as u64);
        tally.sizes[(usize::BITS - message.length.leading_zeros()) as usize].add(1);
    }

    fn matched(&mut self, message: Message) {
        self.last_sender = Some(message.peer);
    }

    fn unexpected(&mut self, waiting: usize) {
        let peak = &self.ledger.unexpected_peak;
        peak.add((waiting as u64).saturating_sub(peak.get()));
    }

    fn accessed(&mut self, access: Access) {
        if let Some([operations, bytes]) =
            self.peer(access.peer).map(|peer| &peer.counts.accesses[access.kind as usize])
        {
            operations.add(1);
            bytes.add(access.length as u64);
        }
    }

    fn waited(&mut self, Wait { kind, peer, duration }: Wait) {
        let (nanoseconds, last_sender) = (duration.as_nanos() as u64, self.last_sender.take());
        self.ledger.waited_ns[kind as usize].add(nanoseconds);
        if let Some(peer) = peer.or(last_sender).and_then(|peer| self.peer(peer)) {
            peer.counts.waited_ns.add(nanoseconds);
        }
    }

    fn collective(&mut self, Collective { name, length, duration }: Collective) {
        let mut rows = self.ledger.collectives.lock();
        let index = rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            rows.push(CollectiveRow { name: name.into(), ..CollectiveRow::default() });
            rows.len() - 1
        });
        rows[index].calls += 1;
        rows[index].bytes += length as u64;
        rows[index].ns += duration.as_nanos() as u64;
    }

    fn close(&mut self) -> Result<(), String> {
        self.snapshots.as_ref().map_or(Ok(()), Snapshots::close)
    }
}
